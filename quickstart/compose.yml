# The demo's DAGs under Docker. Only checked against the Compose schema; it has not been run.
#
#   start:  docker compose -f quickstart/compose.yml up --build
#   reset:  docker compose -f quickstart/compose.yml down --volumes
#
# The UIs need no login, so they are published on 127.0.0.1 alone: target 8081, producer 8082.
name: airflow-packages-demo

x-settings: &settings
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__PARALLELISM: "4"
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS: "true"

services:
  producer:
    image: apache/airflow:3.4.1
    command: standalone
    environment: *settings
    ports: ["127.0.0.1:8082:8080"]
    volumes: ["./dags/producer:/opt/airflow/dags:ro"]
    healthcheck:
      test: [CMD, curl, --fail, "http://localhost:8080/api/v2/version"]
      interval: 5s
      retries: 60

  target:
    build:
      context: ../packages
      dockerfile_inline: |
        FROM apache/airflow:3.4.1
        COPY --chown=airflow . /tmp/packages
        RUN pip install apache-airflow==3.4.1 "/tmp/packages/airflow-provider-cian[excel]" /tmp/packages/dagrun-proxy
    command: standalone
    environment:
      <<: *settings
      AIRFLOW_CONN_PRODUCER_AIRFLOW: http://anyone:unchecked@producer:8080
      AIRFLOW_CONN_TARGET_AIRFLOW: http://anyone:unchecked@localhost:8080
      AIRFLOW_CONN_CIAN_DEFAULT: >-
        {"conn_type": "cian", "host": "http://cian-sandbox:8000", "extra": {"accounts": [
        {"id": "111", "token": "sandbox-token-111"},
        {"id": "222", "token": "sandbox-token-222"},
        {"id": "333", "token": "sandbox-token-333"}]}}
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["./dags/target:/opt/airflow/dags:ro"]
    depends_on:
      producer:
        condition: service_healthy
      cian-sandbox:
        condition: service_started

  cian-sandbox:
    image: python:3.13-slim
    command: [python, /cian_sandbox.py, --host, 0.0.0.0, --port, "8000"]
    volumes: ["./cian_sandbox.py:/cian_sandbox.py:ro"]
