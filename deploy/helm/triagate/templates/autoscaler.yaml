{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "triagate.name" . }}
  labels: {{- include "triagate.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "triagate.name" . }}}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: triagate_inference_backlog}
        target: {type: AverageValue, averageValue: {{ .Values.autoscaling.backlog | quote }}}
  behavior:
    # The backlog is near zero until replicas are nearly full, and then soars. Taken at its word,
    # it would swing between the least and the most replicas.
    scaleUp:
      policies:
        - {type: Percent, value: 100, periodSeconds: 60}
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
{{- end }}
