image:
  repository: hospital/triagate
existingSecret: triagate
s3:
  url: s3://triagate/cases
  endpoint: https://s3.storage.svc:9000
bundles:
  existingClaim: triagate-bundles
  serve: [chest-xray]
networkPolicy:
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: storage}
      ports: [{port: 6379}, {port: 9000}]
