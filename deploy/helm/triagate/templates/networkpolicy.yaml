{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "triagate.name" . }}
  labels: {{- include "triagate.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "triagate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{- concat .Values.networkPolicy.clients .Values.networkPolicy.prometheus | toYaml | nindent 8 }}
      ports: [{port: http}]
    {{- if .Values.dicom.enabled }}
    - from:
        {{- range .Values.dicom.callers }}
        - ipBlock: {cidr: {{ . | quote }}}
        {{- end }}
      ports: [{port: dicom}]
    {{- end }}
  egress:
    - to: {{- toYaml .Values.networkPolicy.dns | nindent 8 }}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
{{- end }}
