# One machine: the service, Redis, Prometheus and Grafana. See docs/deployment.md.
name: triagate

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local  # which rotates

services:
  triagate:
    <<: *confined
    image: triagate:cpu
    pull_policy: build
    build: {context: ../.., target: cpu}
    init: true
    read_only: true
    tmpfs: [/tmp]
    environment:
      TRIAGATE_BUNDLES: ${TRIAGATE_BUNDLES:-/bundles/chest-xray/bundle}
      TRIAGATE_ADMIN_KEY: ${TRIAGATE_ADMIN_KEY:?set it in .env}
      TRIAGATE_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    volumes:
      - ${BUNDLES_FOLDER:-../../models}:/bundles:ro
      - state:/var/lib/triagate
    ports: ["127.0.0.1:8000:8000"]
    networks: [front, store]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/readyz', trust_env=False).raise_for_status()"]
      interval: 10s
      start_period: 5m
    stop_grace_period: 75s  # longer than the service's drain

  redis:
    <<: *confined
    image: redis:8
    user: redis
    command: [redis-server, /etc/redis.conf]
    configs:
      - {source: redis, target: /etc/redis.conf}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    volumes: ["redis:/data"]
    networks: [store]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 5m

  # Gives Prometheus a key that can read metrics and nothing else.
  monitor-key:
    <<: *confined
    restart: "no"
    image: triagate:cpu
    pull_policy: never
    read_only: true
    entrypoint: [python, /monitor_key.py, "http://triagate:8000", /var/lib/triagate/monitor.key]
    environment:
      TRIAGATE_ADMIN_KEY: ${TRIAGATE_ADMIN_KEY:?set it in .env}
    volumes:
      - ./monitor_key.py:/monitor_key.py:ro
      - monitor-key:/var/lib/triagate
    networks: [front]
    depends_on:
      triagate: {condition: service_healthy}

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    read_only: true
    group_add: ["10001"]  # may read the key
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=1y
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - monitor-key:/run/triagate:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    networks: [front]
    depends_on:
      monitor-key: {condition: service_completed_successfully}

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/triagate.json
      # Each of these would call Grafana's or another outside server.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/triagate.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/triagate.yml:ro
      - ../grafana:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    networks: [front]

configs:
  redis:
    content: |
      appendonly yes
      appendfsync always
      maxmemory-policy noeviction
      requirepass "${REDIS_PASSWORD:?set it in .env}"

networks:
  front:
  store:
    internal: true

volumes:
  state:
  redis:
  monitor-key:
  prometheus:
  grafana:
