{{- if .Values.dicom.enabled }}
{{- $_ := required "dicom.enabled needs site.existingSecret, whose site.toml opens the port" .Values.site.existingSecret }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "triagate.name" . }}-dicom
  labels: {{- include "triagate.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.dicom.annotations | nindent 4 }}
spec:
  type: {{ .Values.dicom.serviceType }}
  {{- if ne .Values.dicom.serviceType "ClusterIP" }}
  # Keeps the caller's address, by which the site file knows it.
  externalTrafficPolicy: Local
  {{- end }}
  {{- if eq .Values.dicom.serviceType "LoadBalancer" }}
  loadBalancerSourceRanges: {{- toYaml .Values.dicom.callers | nindent 4 }}
  {{- end }}
  selector: {{- include "triagate.selector" . | nindent 4 }}
  ports:
    - {name: dicom, port: {{ .Values.dicom.port }}, targetPort: dicom}
{{- end }}
