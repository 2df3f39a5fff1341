# Kafka, a schema registry, PostgreSQL and protobridge, for a trial on one machine:
#
#   docker compose up --build
#
# Produce to any topic at localhost:9092, with the registry at http://localhost:8081.
# The rows arrive in postgres://postgres:trial-only@localhost:5432/postgres.
name: protobridge

services:
  kafka:
    image: apache/kafka:4.2.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://:9093,SERVICES://:9094
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,SERVICES://kafka:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,SERVICES:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:9094"]
      interval: 10s
      retries: 12

  registry:
    image: confluentinc/cp-schema-registry:8.0.0
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      kafka: {condition: service_healthy}
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:9094

  postgres:
    image: postgres:15-alpine
    ports: ["127.0.0.1:5432:5432"]
    environment:
      POSTGRES_PASSWORD: trial-only

  # It waits for its servers by itself, so they need not be healthy first.
  protobridge:
    build: .
    ports: ["127.0.0.1:8080:8080"]
    depends_on: [kafka, registry, postgres]
    environment:
      PROTOBRIDGE_BROKERS: kafka:9094
      PROTOBRIDGE_REGISTRY_URL: http://registry:8081
      PROTOBRIDGE_TOPIC_PATTERN: .*
      PROTOBRIDGE_SINK: postgres://postgres:trial-only@postgres/postgres?sslmode=disable
