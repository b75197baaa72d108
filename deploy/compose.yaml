# Two replicas on a durable Redis, behind Caddy, which gets the certificate for DOMAIN.
# Put DOMAIN, PAY_TO, BASE_RPC and REDIS_PASSWORD (letters and digits) in deploy/.env, and run:
#   docker compose -f deploy/compose.yaml up --detach

name: anteroom

services:
  anteroom:
    build: { context: .., dockerfile: deploy/Dockerfile }
    deploy: { replicas: 2 }
    environment:
      ANTEROOM_PUBLIC_URL: https://${DOMAIN:?}
      ANTEROOM_TRUSTED_PROXIES: 172.30.84.0/24
      ANTEROOM_METRICS_LISTEN: 0.0.0.0:9402
      ANTEROOM_STORE: redis://:${REDIS_PASSWORD:?}@redis:6379
      ANTEROOM_CHAINS__8453__RPC: ${BASE_RPC:?}
      ANTEROOM_BILLING__PAY_TO: ${PAY_TO:?}
      # With one of these two, x402 is taken as well as credits.
      ANTEROOM_BILLING__FACILITATOR: ${FACILITATOR:-}
      ANTEROOM_BILLING__FACILITATOR_KEY: ${FACILITATOR_KEY:-}
    volumes: [keys:/var/lib/anteroom]
    networks: [front, back]
    depends_on: { redis: { condition: service_healthy } }
    mem_limit: 512m
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 60s
    restart: unless-stopped

  redis:
    image: redis:7.4
    command: [redis-server, /etc/redis.conf, --requirepass, "${REDIS_PASSWORD:?}"]
    environment: { REDISCLI_AUTH: "${REDIS_PASSWORD:?}" }
    volumes: [./redis.conf:/etc/redis.conf:ro, redis:/data]
    networks: [back]
    healthcheck: { test: redis-cli ping | grep -q PONG, interval: 2s, retries: 30 }
    restart: unless-stopped

  proxy:
    image: caddy:2
    environment: { DOMAIN: "${DOMAIN:?}" }
    ports: ["80:80", "443:443"]
    volumes: [./Caddyfile:/etc/caddy/Caddyfile:ro, certificates:/data]
    networks: [front]
    restart: unless-stopped

networks:
  front: { ipam: { config: [{ subnet: 172.30.84.0/24 }] } }
  back: { internal: true }

volumes:
  keys:
  redis:
  certificates:
