{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "triagate.name" . }}
  labels: {{- include "triagate.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # The alert rules look for job="triagate".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "triagate.selector" . | nindent 6 }}
      app.kubernetes.io/component: http
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: {name: {{ .Values.serviceMonitor.keySecret | quote }}, key: key}
      {{- if .Values.tls.existingSecret }}
      {{- $_ := required "With TLS, set serviceMonitor.tlsConfig.serverName to a name in the certificate" .Values.serviceMonitor.tlsConfig.serverName }}
      scheme: https
      tlsConfig: {{- toYaml .Values.serviceMonitor.tlsConfig | nindent 8 }}
      {{- end }}
{{- end }}
