# docs/operations/deployment.md has the steps. Ports are published on loopback only: put a proxy
# that terminates TLS before them, or give the API server --tls-cert and --tls-key.
name: steelyard

x-worker: &worker
  restart: unless-stopped
  init: true
  environment: &storage
    STEELYARD_REDIS: redis://:${REDIS_PASSWORD:?}@redis:6379/0
  depends_on: &after-redis
    redis: {condition: service_healthy}

services:
  redis:
    image: redis:7.4
    restart: unless-stopped
    command: [redis-server, /etc/redis.conf, --requirepass, "${REDIS_PASSWORD:?}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes: [redis:/data, ./redis.conf:/etc/redis.conf:ro]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

  # The API server.
  front:
    build: {context: .., dockerfile: deploy/Dockerfile, target: front}
    restart: unless-stopped
    command: [serve, --host, 0.0.0.0, --port, "50051", --http-port, "8765", --behind-proxy]
    environment:
      <<: *storage
      STEELYARD_TOKEN: ${STEELYARD_TOKEN:?}
      STEELYARD_PUBLIC_URL: ${STEELYARD_PUBLIC_URL:-http://127.0.0.1:8765}
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8765:8765"]
    stop_grace_period: 30s
    depends_on: *after-redis

  worker:
    <<: *worker
    build: {context: .., dockerfile: deploy/Dockerfile, target: worker-cpu}
    command: [worker]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {context: .., dockerfile: deploy/Dockerfile, target: worker-gpu}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  prometheus:
    image: prom/prometheus:v2.53.0
    profiles: [monitoring]
    restart: unless-stopped
    volumes: [prometheus:/prometheus, ./prometheus:/etc/prometheus:ro]
    secrets: [metrics-token]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:11.1.0
    profiles: [monitoring]
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/steelyard.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/steelyard.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/steelyard.json:ro
    ports: ["127.0.0.1:3000:3000"]

secrets:
  metrics-token: {environment: STEELYARD_METRICS_TOKEN}

volumes:
  redis:
  prometheus:
