# A stack to try walclock on: orders go from `source` through Kafka into three databases, converted to America/Denver.
#
#   docker compose up --build --wait
#   docker compose exec source psql -U postgres shop -c "INSERT INTO orders (customer, amount) VALUES ('Noor', 12.50)"
#   docker compose exec target psql -U postgres shop -c "TABLE orders"
#   docker compose down --volumes
#
# The passwords are public, so every port is published on loopback only.
name: walclock

x-patience: &patience
  interval: 2s
  timeout: 10s
  retries: 60

x-postgres: &postgres
  image: postgres:18
  environment:
    POSTGRES_DB: shop
    POSTGRES_PASSWORD: example
  healthcheck:
    <<: *patience
    # Connects over TCP, which is unavailable until the init script has run.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]

services:
  walclock:
    build: .
    command:
      - replicate
      - postgres://postgres:example@source:5432/shop
      - postgres://postgres:example@target:5432/shop
      - mysql://walclock:example@mysql:3306/shop
      - questdb://questdb:9000
      - --kafka=kafka:9092
      - --timezone=America/Denver
      - --name=shop
      - --set=listeners=http://127.0.0.1:8083
    healthcheck:
      <<: *patience
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8083/healthz"]
    restart: on-failure
    depends_on:
      source: &healthy {condition: service_healthy}
      kafka: *healthy
      target: *healthy
      mysql: *healthy
      questdb: *healthy

  source:
    <<: *postgres
    command: [postgres, -c, wal_level=logical]
    configs:
      - {source: orders, target: /docker-entrypoint-initdb.d/orders.sql}
    ports: ["127.0.0.1:15432:5432"]

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,HOST://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,HOST://127.0.0.1:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports: ["127.0.0.1:19092:19092"]
    healthcheck:
      <<: *patience
      interval: 10s
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]

  target:
    <<: *postgres
    ports: ["127.0.0.1:15433:5432"]

  mysql:
    image: mysql:9.6
    environment:
      MYSQL_DATABASE: shop
      MYSQL_USER: walclock
      MYSQL_PASSWORD: example
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    ports: ["127.0.0.1:13306:3306"]
    healthcheck:
      <<: *patience
      test: [CMD, mysql, --host=127.0.0.1, --user=walclock, --password=example, --execute=SELECT 1, shop]

  questdb:
    image: questdb/questdb:9.3.4
    environment:
      QDB_TELEMETRY_ENABLED: "false"
    ports: ["127.0.0.1:19000:9000"]
    healthcheck:
      <<: *patience
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/9000"]

configs:
  orders:
    content: |
      CREATE TABLE orders (
        id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        customer   text NOT NULL,
        amount     numeric(12, 2) NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now(),
        shipped_at timestamp
      );
      -- The first two fall on either side of the start of daylight saving in Denver.
      INSERT INTO orders (customer, amount, created_at, shipped_at) VALUES
        ('Ada',   19.99, '2026-03-08 08:59:00Z', '2026-03-09 15:00:00'),
        ('Bram', 240.00, '2026-03-08 09:01:00Z', NULL),
        ('Chen',   7.25, '2026-07-01 03:30:00Z', '2026-07-02 18:45:00');
