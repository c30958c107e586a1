{{- define "triagate.name" -}}
{{- ternary .Release.Name (printf "%s-triagate" .Release.Name) (contains "triagate" .Release.Name) | trunc 57 | trimSuffix "-" -}}
{{- end -}}

{{- define "triagate.selector" -}}
app.kubernetes.io/name: triagate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "triagate.labels" -}}
{{ include "triagate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "triagate.confined" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end -}}
