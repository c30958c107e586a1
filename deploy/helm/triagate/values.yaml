# docs/deployment.md has the steps, and ../example-values.yaml a full example.

image:
  repository: ""  # required: where you pushed the Dockerfile's cpu or gpu target
  tag: ""  # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: a Secret whose keys become environment variables. It holds TRIAGATE_ADMIN_KEY,
# TRIAGATE_REDIS_URL and, unless the pod's identity grants them, AWS_ACCESS_KEY_ID and
# AWS_SECRET_ACCESS_KEY.
existingSecret: ""

s3:
  url: ""  # required: s3://BUCKET/PREFIX
  endpoint: ""  # for any server but Amazon's
  region: ""

# Mounted at /bundles, from exactly one of existingClaim and image.
bundles:
  serve: []  # required: folders under /bundles
  existingClaim: ""  # a volume that all replicas can read
  image: ""  # an image with /bundles and `cp`, copied at each pod's start

# Options of `triagate serve`, such as {lease-seconds: 600, keep-images-days: 365}.
options: {}
extraEnv: []
# A ConfigMap of certificate authorities for Redis, S3 or webhooks, mounted at /etc/triagate/ca.
caConfigMap: ""

gpus: 0  # for each replica. Needs the gpu image
runtimeClassName: ""
resources:
  requests: {cpu: "2", memory: 4Gi}
  limits: {cpu: "2", memory: 4Gi}  # without a GPU, there is a worker for each core of the limit
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
serviceAccountAnnotations: {}  # for S3 access by workload identity

replicas: 2  # without autoscaling
autoscaling:
  enabled: true  # needs the custom metrics API: see ../prometheus-adapter-values.yaml
  minReplicas: 2
  maxReplicas: 8
  backlog: 8  # the mean number of cases waiting at a replica, above which more start
rollingUpdate: {maxSurge: 1, maxUnavailable: 0}  # with no spare GPU, 0 and 1
disruptionBudget: {maxUnavailable: 1}
startSeconds: 600  # to load and probe every bundle
drainSeconds: 60

service:
  type: ClusterIP
  port: 8000
  annotations: {}

tls:
  existingSecret: ""  # of type kubernetes.io/tls. Without it the pods speak plain HTTP

site:
  existingSecret: ""  # with the key site.toml

# The site file must have host = "0.0.0.0" and this port, under [dicom].
dicom:
  enabled: false
  port: 11112
  serviceType: LoadBalancer
  annotations: {}  # put your cloud's annotation for an internal load balancer here
  callers: []  # required: the CIDRs of scanners and the PACS

networkPolicy:
  enabled: true
  clients:  # who may reach the HTTP port
    - podSelector: {}
  prometheus:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  dns:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: kube-system}
  egress: []  # required: rules for Redis, S3, and any webhook or PACS

serviceMonitor:
  enabled: true  # needs the Prometheus Operator
  keySecret: triagate-monitor  # its entry `key` is a key with the role monitor
  interval: 15s
  labels: {}
  tlsConfig: {}  # required with TLS: the authority, and the serverName in the certificate
