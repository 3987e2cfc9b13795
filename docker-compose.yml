# The first start needs a password and a key:
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env
#   docker compose run --rm api keys create first
#   docker compose up --detach --scale worker=2
name: raid

x-raid: &raid
  build: .
  init: true
  restart: unless-stopped
  environment:
    RAID_DATABASE_URL: postgresql://raid:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/raid
    RAID_BROKER_URL: redis://redis:6379/0
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  migrate:
    <<: *raid
    command: [migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: *raid
    command: [serve, --host, 0.0.0.0]
    ports:
      # Plain HTTP, so loopback only unless asked: put a TLS proxy in front.
      - ${RAID_PUBLISH:-127.0.0.1:8000}:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as http; http.urlopen("http://127.0.0.1:8000/readyz")
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *raid
    command: [worker, --heartbeat-file, /tmp/raid-worker]
    healthcheck:
      test: [CMD-SHELL, find /tmp/raid-worker -newermt "10 seconds ago" | grep --quiet .]
      interval: 10s
      timeout: 5s
      start_period: 30s
    volumes:
      - kernels:/var/cache/raid

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: raid
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the image's first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, raid]
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    restart: unless-stopped
    # It holds only wake-up messages, which the API sends again.
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

volumes:
  kernels:
  postgres:
