apiVersion: v1
kind: Service
metadata:
  name: {{ include "triagate.name" . }}
  labels: {{- include "triagate.labels" . | nindent 4 }}
    app.kubernetes.io/component: http
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "triagate.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
      appProtocol: {{ ternary "http" "https" (empty .Values.tls.existingSecret) }}
