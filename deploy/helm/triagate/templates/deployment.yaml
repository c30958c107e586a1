{{- $scheme := ternary "HTTPS" "HTTP" (not (empty .Values.tls.existingSecret)) }}
{{- $unlistSeconds := 10 }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "triagate.name" . }}
  labels: {{- include "triagate.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {{- toYaml .Values.rollingUpdate | nindent 6 }}
  progressDeadlineSeconds: {{ add .Values.startSeconds 600 }}
  selector:
    matchLabels: {{- include "triagate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "triagate.labels" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "triagate.name" . }}
      automountServiceAccountToken: false
      # A Service named triagate would set TRIAGATE_PORT to a URL.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $unlistSeconds .Values.drainSeconds 15 }}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
      {{- $tolerations := .Values.tolerations }}
      {{- if .Values.gpus }}
      {{- $tolerations = append $tolerations (dict "key" "nvidia.com/gpu" "operator" "Exists" "effect" "NoSchedule") }}
      {{- end }}
      tolerations: {{- toYaml $tolerations | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "triagate.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.bundles.image }}
      initContainers:
        - name: bundles
          image: {{ . | quote }}
          command: [cp, -R, /bundles/., /copy]
          securityContext: {{- include "triagate.confined" $ | nindent 12 }}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
          volumeMounts:
            - {name: bundles, mountPath: /copy}
      {{- end }}
      containers:
        - name: triagate
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            {{- range .Values.bundles.serve }}
            - {{ printf "/bundles/%s" . | quote }}
            {{- end }}
            - --blobs={{ .Values.s3.url }}
            - --drain-seconds={{ .Values.drainSeconds }}
            - --device={{ ternary "cuda" "cpu" (gt (int .Values.gpus) 0) }}
            {{- if .Values.tls.existingSecret }}
            - --tls-cert=/etc/triagate/tls/tls.crt
            - --tls-key=/etc/triagate/tls/tls.key
            {{- end }}
            {{- if .Values.site.existingSecret }}
            - --site=/etc/triagate/site/site.toml
            {{- end }}
            {{- /* As arguments, since a mistyped variable would be ignored in silence. */}}
            {{- range $name, $value := .Values.options }}
            {{- if kindIs "bool" $value }}
            - --{{ ternary "" "no-" $value }}{{ $name }}
            {{- else }}
            - {{ printf "--%s=%s" $name (ternary (toString $value) (toJson $value) (kindIs "string" $value)) | quote }}
            {{- end }}
            {{- end }}
          envFrom:
            - secretRef: {name: {{ .Values.existingSecret | quote }}}
          env:
            # Named, so that no pod starts without them. It would keep its cases in SQLite, and
            # lose them with the pod, or print an admin key into the log.
            {{- range list "TRIAGATE_REDIS_URL" "TRIAGATE_ADMIN_KEY" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: {name: {{ $.Values.existingSecret | quote }}, key: {{ . }}}
            {{- end }}
            {{- with .Values.s3.endpoint }}
            - {name: AWS_ENDPOINT_URL, value: {{ . | quote }}}
            {{- end }}
            {{- with .Values.s3.region }}
            - {name: AWS_REGION, value: {{ . | quote }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8000}
            {{- if .Values.dicom.enabled }}
            - {name: dicom, containerPort: {{ .Values.dicom.port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div .Values.startSeconds 2 }}
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 4
            failureThreshold: 2
          # Not /readyz: a restart does not mend a store that is down.
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Requests still come until every proxy has heard that this pod is going.
          lifecycle:
            preStop:
              sleep: {seconds: {{ $unlistSeconds }}}
          securityContext: {{- include "triagate.confined" . | nindent 12 }}
          {{- $resources := deepCopy .Values.resources }}
          {{- if .Values.gpus }}
          {{- $gpus := dict "nvidia.com/gpu" .Values.gpus }}
          {{- $resources = merge $resources (dict "requests" $gpus "limits" $gpus) }}
          {{- end }}
          resources: {{- toYaml $resources | nindent 12 }}
          volumeMounts:
            - {name: bundles, mountPath: /bundles, readOnly: true}
            - {name: state, mountPath: /var/lib/triagate}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /etc/triagate/tls, readOnly: true}
            {{- end }}
            {{- if .Values.site.existingSecret }}
            - {name: site, mountPath: /etc/triagate/site, readOnly: true}
            {{- end }}
            {{- if .Values.caConfigMap }}
            - {name: ca, mountPath: /etc/triagate/ca, readOnly: true}
            {{- end }}
      volumes:
        - name: bundles
          {{- with .Values.bundles.existingClaim }}
          persistentVolumeClaim: {claimName: {{ . | quote }}, readOnly: true}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- with .Values.tls.existingSecret }}
        - name: tls
          secret: {secretName: {{ . | quote }}, defaultMode: 288}  # 0440
        {{- end }}
        {{- with .Values.site.existingSecret }}
        - name: site
          secret: {secretName: {{ . | quote }}, defaultMode: 288}
        {{- end }}
        {{- with .Values.caConfigMap }}
        - name: ca
          configMap: {name: {{ . | quote }}}
        {{- end }}
