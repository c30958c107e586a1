apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "triagate.name" . }}
  labels: {{- include "triagate.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccountAnnotations | nindent 4 }}
automountServiceAccountToken: false
