# Everwas for a team. docs/deployment.md tells how to run it.
name: everwas

services:
  everwas: &everwas
    build:
      context: ..
      dockerfile: compose/Dockerfile
    init: true
    restart: unless-stopped
    stop_grace_period: 60s
    # Any other Everwas setting can go into .env.
    env_file:
      - path: .env
        required: false
    environment:
      EVERWAS_ADMIN_KEY: ${EVERWAS_ADMIN_KEY:?set it in compose/.env, as compose/example.env shows}
      EVERWAS_PORT: "8765"
      EVERWAS_PUBLIC_URL:
      EVERWAS_NEO4J_URL: bolt://neo4j:7687
      EVERWAS_NEO4J_USER: neo4j
      EVERWAS_NEO4J_PASSWORD: ${EVERWAS_NEO4J_PASSWORD:?set it in compose/.env, as compose/example.env shows}
      EVERWAS_NEO4J_DATABASE: neo4j
      EVERWAS_QDRANT_URL: http://qdrant:6333
      EVERWAS_QDRANT_API_KEY: ${EVERWAS_QDRANT_API_KEY:?set it in compose/.env, as compose/example.env shows}
    ports:
      - 127.0.0.1:${EVERWAS_PORT:-8765}:8765
    volumes:
      - everwas-data:/data
      - everwas-cache:/cache
    depends_on:
      neo4j:
        condition: service_healthy
      qdrant:
        condition: service_healthy
      # The collection is spread over the nodes that are there when it is made.
      qdrant-3:
        condition: service_healthy
        required: false
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8765/health', timeout=5)"]
      interval: 10s
      timeout: 10s
      retries: 6
      # The first start fetches the models.
      start_period: 10m

  worker:
    <<: *everwas
    profiles: [cluster]
    command: [everwas, worker]
    scale: 2
    ports: []
    healthcheck:
      disable: true
    depends_on:
      everwas:
        condition: service_healthy

  neo4j:
    image: neo4j:5.26.30-community
    restart: unless-stopped
    stop_grace_period: 60s
    environment:
      NEO4J_AUTH: neo4j/${EVERWAS_NEO4J_PASSWORD:?set it in compose/.env, as compose/example.env shows}
      NEO4J_server_memory_heap_max__size: 1g
      NEO4J_server_memory_pagecache_size: 1g
      NEO4J_db_transaction_timeout: 60s
      NEO4J_db_lock_acquisition_timeout: 30s
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_client_allow__telemetry: "false"
      NEO4J_browser_post__connect__cmd: style http://127.0.0.1:${EVERWAS_PORT:-8765}/browser.grass
      NEO4J_browser_remote__content__hostname__whitelist: 127.0.0.1
      # Browser loads analytics and fonts from other hosts even with telemetry off, unless this forbids it.
      NEO4J_dbms_security_http__static__content__security__policy__header: >-
        default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:;
        connect-src 'self' ws://127.0.0.1:7687 ws://localhost:7687 http://127.0.0.1:${EVERWAS_PORT:-8765};
        frame-ancestors 'none'
    # Only Neo4j Browser needs these two.
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - neo4j-data:/data
      - neo4j-logs:/logs
    healthcheck:
      # HTTP opens after Bolt does.
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:7474/"]
      interval: 5s
      timeout: 5s
      retries: 12
      start_period: 5m

  qdrant: &qdrant
    image: qdrant/qdrant:v1.19.2
    command: [./qdrant, --uri, "http://qdrant:6335"]
    restart: unless-stopped
    environment:
      QDRANT__SERVICE__API_KEY: ${EVERWAS_QDRANT_API_KEY:?set it in compose/.env, as compose/example.env shows}
      QDRANT__SERVICE__ENABLE_CORS: "false"
      QDRANT__CLUSTER__ENABLED: ${QDRANT_CLUSTER:-false}
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes:
      - qdrant-data:/qdrant/storage
    healthcheck:
      # The image has neither curl nor wget.
      test:
        - CMD
        - bash
        - -c
        - >-
          exec 3<>/dev/tcp/127.0.0.1/6333 &&
          printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 &&
          read -r _ status _ <&3 && [ "$$status" = 200 ]
      interval: 5s
      timeout: 5s
      retries: 12
      start_period: 5m

  qdrant-2:
    <<: *qdrant
    profiles: [cluster]
    command: [./qdrant, --bootstrap, "http://qdrant:6335", --uri, "http://qdrant-2:6335"]
    volumes:
      - qdrant-2-data:/qdrant/storage
    depends_on:
      qdrant:
        condition: service_healthy

  qdrant-3:
    <<: *qdrant
    profiles: [cluster]
    command: [./qdrant, --bootstrap, "http://qdrant:6335", --uri, "http://qdrant-3:6335"]
    volumes:
      - qdrant-3-data:/qdrant/storage
    depends_on:
      qdrant-2:
        condition: service_healthy

volumes:
  everwas-data:
  everwas-cache:
  neo4j-data:
  neo4j-logs:
  qdrant-data:
  qdrant-2-data:
  qdrant-3-data:
