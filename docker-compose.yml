# The whole application on one host.
#
#   sh deploy/make-env.sh               # Once. Then put your Gemini key in .env.
#   docker compose up --build --wait
#
# A variable without a value below is passed on from .env or the shell, if it is set there.
name: surecall-shop

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # Rotates, unlike the default.
  restart: unless-stopped

x-app: &app
  <<: *confined
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]

x-probe: &probe
  interval: 30s
  timeout: 10s
  start_period: 2m
  start_interval: 2s

# What the workers and the API must agree on. Passwords stay out of URLs, so they need no escaping.
x-surecall: &surecall
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_NAMESPACE: surecall
  SURECALL_DATABASE_URL: postgresql://surecall@postgres:5432/surecall
  PGPASSWORD: &surecall-password ${SURECALL_DATABASE_PASSWORD:?run sh deploy/make-env.sh}
  SURECALL_ENCRYPTION_KEYS:
  SURECALL_TASK_QUEUE:
  SURECALL_FILE_QUOTA_MB:
  SURECALL_IDLE_SECONDS:
  SURECALL_DRAIN_SECONDS: ${SURECALL_DRAIN_SECONDS:-30}
  SURECALL_STREAM:
  SURECALL_LOG_FORMAT:
  OTEL_EXPORTER_OTLP_ENDPOINT:
  OTEL_EXPORTER_OTLP_HEADERS:

services:
  postgres:
    <<: *confined
    image: &postgres-image postgres:16.15-bookworm
    user: postgres
    command: [postgres, -c, max_connections=400]
    environment:
      POSTGRES_PASSWORD: &postgres-password ${POSTGRES_PASSWORD:?run sh deploy/make-env.sh}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [data]
    shm_size: 256m
    stop_grace_period: 1m
    healthcheck:
      <<: *probe
      # Over TCP, because the server that sets up a new volume answers on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432]

  # Makes the roles and databases that are missing, and sets each role's password.
  databases:
    <<: *confined
    image: *postgres-image
    user: postgres
    restart: "no"
    environment:
      PGHOST: postgres
      PGPORT: "5432"
      PGUSER: postgres
      PGPASSWORD: *postgres-password
      TEMPORAL: &temporal-password ${TEMPORAL_DATABASE_PASSWORD:?run sh deploy/make-env.sh}
      MIGRATOR: &migrator-password ${MIGRATOR_DATABASE_PASSWORD:?run sh deploy/make-env.sh}
      SURECALL: *surecall-password
      SHOP: &shop-password ${SHOP_DATABASE_PASSWORD:?run sh deploy/make-env.sh}
    entrypoint: [sh, -ec]
    command:
      - |
        psql --no-psqlrc --quiet --set=ON_ERROR_STOP=on <<'SQL'
        \getenv temporal TEMPORAL
        \getenv migrator MIGRATOR
        \getenv surecall SURECALL
        \getenv shop SHOP
        SET log_min_error_statement = panic; -- A statement that failed would show a password.

        SELECT
          CASE WHEN to_regrole(name) IS NULL THEN format('CREATE ROLE %I', name) END,
          format('ALTER ROLE %I LOGIN PASSWORD %L', name, password)
        FROM (VALUES
          ('temporal', :'temporal'), ('migrator', :'migrator'), ('surecall', :'surecall'), ('shop', :'shop')
        ) AS roles (name, password) \gexec

        SELECT
          CASE WHEN datname IS NULL THEN format('CREATE DATABASE %I OWNER %I', name, owner) END,
          format('REVOKE ALL ON DATABASE %I FROM PUBLIC', name)
        FROM (VALUES
          ('temporal', 'temporal'), ('temporal_visibility', 'temporal'), ('surecall', 'migrator'), ('shop', 'shop')
        ) AS databases (name, owner) LEFT JOIN pg_database ON datname = name \gexec

        -- Workers and the API change rows, never tables, so they cannot lift the audit trail's guard.
        \connect surecall
        GRANT CONNECT ON DATABASE surecall TO surecall;
        ALTER DEFAULT PRIVILEGES FOR ROLE migrator GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO surecall;
        ALTER DEFAULT PRIVILEGES FOR ROLE migrator GRANT USAGE ON SEQUENCES TO surecall;
        SQL
    networks: [data]
    depends_on:
      postgres: {condition: service_healthy}

  # Creates or updates Temporal's tables. Keep its version equal to the server's.
  temporal-schema:
    <<: *confined
    image: &temporal-tools-image temporalio/admin-tools:1.31.4
    restart: "no"
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: *temporal-password
    entrypoint: [sh, -ec]
    command:
      - |
        case $$SQL_PASSWORD in *[\"\\\ ]*)
          echo "Temporal cannot read a password with a double quote, backslash or space. Change TEMPORAL_DATABASE_PASSWORD." >&2
          exit 1
        esac
        migrate() {
          temporal-sql-tool --db "$$1" setup-schema -v 0.0 # Leaves a later version as it is.
          temporal-sql-tool --db "$$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        migrate temporal temporal
        migrate temporal_visibility visibility
    networks: [data]
    depends_on:
      databases: {condition: service_completed_successfully}

  # It has no authentication, and whoever reaches it can approve a card. So it has no port on the host.
  temporal:
    <<: *confined
    image: temporalio/server:1.31.4
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      DB_PORT: "5432"
      POSTGRES_USER: temporal
      POSTGRES_PWD: *temporal-password
      NUM_HISTORY_SHARDS: "128" # Cannot be changed after the first start.
      BIND_ON_IP: 0.0.0.0
      TEMPORAL_BROADCAST_ADDRESS: 127.0.0.1 # Its services share this container, whose address may change.
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
      TEMPORAL_VERSION_CHECK_DISABLED: "1"
      LOG_LEVEL: warn
    configs: [{source: temporal, target: /etc/temporal/dynamic.yaml}]
    networks: [default, data]
    stop_grace_period: 30s
    healthcheck:
      <<: *probe
      test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:7243/api/v1/namespaces/temporal-system"]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    <<: *confined
    image: *temporal-tools-image
    restart: "no"
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: surecall
    entrypoint: [sh, -ec]
    command:
      - |
        # A new namespace can take some seconds to reach all of Temporal's services.
        for _ in $$(seq 60); do
          temporal operator namespace describe --namespace "$$TEMPORAL_NAMESPACE" >/dev/null 2>&1 ||
            temporal operator namespace create --namespace "$$TEMPORAL_NAMESPACE" --retention 168h || true
          temporal task-queue describe --task-queue surecall >/dev/null && exit
          sleep 1
        done
        exit 1
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    <<: *confined
    image: temporalio/ui:2.49.1
    user: temporal
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: surecall
      TEMPORAL_DISABLE_WRITE_ACTIONS: "true" # It has no sign-in, and a signal could approve a card.
    ports: ["127.0.0.1:${UI_PORT:-8080}:8080"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:8080/api/v1/namespaces/surecall"]
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}

  migrate:
    <<: *app
    restart: "no"
    command: [surecall, db, upgrade]
    environment:
      SURECALL_DATABASE_URL: postgresql://migrator@postgres:5432/surecall
      PGPASSWORD: *migrator-password
    networks: [data]
    depends_on:
      databases: {condition: service_completed_successfully}

  # The shop's pretend payment provider. Only workers and the receiver can reach it.
  gateway:
    <<: *app
    command:
      [python, -m, activities.gateway, --host=0.0.0.0, --port=8787, --file=/data/gateway.db,
       "--webhook-url=http://receiver:8788/"]
    environment:
      SHOP_WEBHOOK_SECRET: &webhook-secret ${SHOP_WEBHOOK_SECRET:?run sh deploy/make-env.sh}
    volumes: ["gateway:/data"]
    networks: [payments]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/payments?key=')"]

  # Takes the gateway's signed webhooks, and settles bank payouts.
  receiver:
    <<: *app
    command: [python, -m, worker.receiver, --host=0.0.0.0, --port=8788]
    environment:
      <<: *surecall
      SHOP_WEBHOOK_SECRET: *webhook-secret
    networks: [default, data, payments]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8788/')"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      temporal-namespace: {condition: service_completed_successfully}

  worker:
    <<: *app
    command: [surecall, worker, "worker.app:app"]
    environment:
      <<: *surecall
      # Secrets that your own tools need belong here too.
      SHOP_DATABASE_URL: postgresql://shop@postgres:5432/shop
      SHOP_DATABASE_PASSWORD: *shop-password
      SHOP_GATEWAY_URL: http://gateway:8787
      GEMINI_API_KEY: ${GEMINI_API_KEY?put a key from Google AI Studio in .env, or an empty one for GOOGLE_API_KEY or Vertex AI}
      GOOGLE_API_KEY:
      GOOGLE_GEMINI_BASE_URL:
      GOOGLE_GENAI_USE_ENTERPRISE:
      GOOGLE_GENAI_USE_VERTEXAI:
      GOOGLE_VERTEX_BASE_URL:
      GOOGLE_CLOUD_PROJECT:
      GOOGLE_CLOUD_LOCATION:
      SURECALL_MODEL:
      SURECALL_FALLBACK_MODEL:
      SURECALL_THINKING:
      SURECALL_MAX_OUTPUT_TOKENS:
      SURECALL_MODEL_TIMEOUT_SECONDS:
      SURECALL_MODEL_ATTEMPTS:
      SURECALL_COMPACT_AFTER_TOKENS:
      SURECALL_JUDGE_SHARE:
      SURECALL_JUDGE_MODEL:
      SURECALL_SWEEP_SECONDS:
      SURECALL_METRICS_PORT:
      SURECALL_METRICS_HOST: 0.0.0.0
    deploy:
      replicas: ${WORKERS:-2}
    networks: [default, data, payments]
    # These add up: one drain for activities, one more for writes, and time to exit.
    stop_grace_period: ${SURECALL_DRAIN_SECONDS:-30}s${SURECALL_DRAIN_SECONDS:-30}s15s
    healthcheck:
      <<: *probe
      test: [CMD, python, -m, worker.health]
    depends_on:
      migrate: {condition: service_completed_successfully}
      temporal-namespace: {condition: service_completed_successfully}
      gateway: {condition: service_healthy}

  # The HTTP API, with the console at /console/.
  api:
    <<: *app
    command: [surecall, serve, "worker.app:app", --host=0.0.0.0, --port=8000]
    environment:
      <<: *surecall
      SURECALL_JWT_SECRET: ${SURECALL_JWT_SECRET?run sh deploy/make-env.sh}
      SURECALL_JWKS_URL:
      SURECALL_JWT_AUDIENCE:
      SURECALL_JWT_CLIENTS:
      SURECALL_JWT_ISSUER:
      SURECALL_JWT_USER_CLAIM:
      SURECALL_JWT_TENANT_CLAIM:
      SURECALL_JWT_ROLES_CLAIM:
      SURECALL_JWT_ATTRIBUTE_CLAIMS:
      SURECALL_JWT_TENANT:
      SURECALL_OPERATOR_ROLE:
      SURECALL_CORS_ORIGINS:
      SURECALL_HTTP_WAIT_SECONDS:
      SURECALL_HTTP_REQUESTS_PER_MINUTE:
      SURECALL_HTTP_STREAMS:
      SURECALL_TEMPORAL_UI_URL: ${SURECALL_TEMPORAL_UI_URL:-http://127.0.0.1:${UI_PORT:-8080}}
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    networks: [default, data]
    stop_grace_period: ${SURECALL_DRAIN_SECONDS:-30}s15s
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      temporal-namespace: {condition: service_completed_successfully}

configs:
  temporal:
    # Without these, Temporal waits at each hop between a workflow and its activities.
    content: |
      history.transferProcessorMaxPollRPS: [{value: 2000}]
      system.enableActivityEagerExecution: [{value: true}]

networks:
  data: {internal: true}
  payments: {internal: true}

volumes:
  postgres:
  gateway:
