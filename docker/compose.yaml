# Airflow with Celery workers, MLflow and an S3 store. See docs/reference/workers.md.
#     docker/make-secrets
#     BENCHMARKS=~/benchmarks docker compose -f docker/compose.yaml --profile gpu up
# Without a GPU, use `--profile no-gpu`.
name: seqbench

x-service: &service
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-health: &health
  interval: 15s
  timeout: 30s
  retries: 4
  start_period: 3m

x-s3-environment: &s3-environment
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run docker/make-secrets}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run docker/make-secrets}
  AWS_DEFAULT_REGION: us-east-1
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ALLOW_HTTP: "true"
  AWS_EC2_METADATA_DISABLED: "true"

x-airflow-environment: &airflow-environment
  <<: *s3-environment
  AIRFLOW_HOME: /state/airflow
  AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
  AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run docker/make-secrets}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run docker/make-secrets}
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run docker/make-secrets}@redis:6379/0
  AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg://seqbench:${POSTGRES_PASSWORD}@postgres:5432/airflow
  # Longer than the longest timeout_hours, or Redis would hand out a running task again.
  AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT: "691200"
  AIRFLOW__CORE__DAGS_FOLDER: /opt/seqbench/dags
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run docker/make-secrets}
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  # Your own DAGs go in the folder `dags` among the benchmarks.
  AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST: >-
    [{"name": "dags-folder", "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "kwargs": {}},
    {"name": "own", "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "kwargs": {"path": "/benchmarks/dags"}}]
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://seqbench:${POSTGRES_PASSWORD:?run docker/make-secrets}@postgres:5432/airflow
  AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT: "8793"
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: "120"
  MLFLOW_TRACKING_URI: http://mlflow:5000
  SEQBENCH_BENCHMARKS: /benchmarks
  # Trainings wait for a free GPU in this pool. In Celery's queue they would time out.
  SEQBENCH_GPU_POOL: gpu
  SEQBENCH_HOME: /state/seqbench
  SEQBENCH_MLFLOW_URL: http://127.0.0.1:5000
  SEQBENCH_NOTIFY: ${SEQBENCH_NOTIFY:-}
  SEQBENCH_STORE: s3://seqbench/store

x-image: &image
  <<: *service
  build: &build
    context: ..
    dockerfile: docker/Dockerfile
    args:
      TORCH_INDEX: ${CPU_TORCH_INDEX:-}
  user: "50000"

x-airflow: &airflow
  <<: *image
  environment: *airflow-environment
  volumes: ["${BENCHMARKS:-./benchmarks}:/benchmarks:ro"]
  depends_on:
    setup: { condition: service_completed_successfully }
    redis: { condition: service_healthy }
    api-server: { condition: service_healthy }

x-worker: &worker
  <<: *airflow
  stop_grace_period: 1m
  healthcheck:
    <<: *health
    # The worker's command ends when Celery does, and takes this log server with it.
    test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8793))"]

services:
  postgres:
    <<: *service
    image: postgres:18
    user: postgres
    command: [postgres, -c, listen_addresses=0.0.0.0, -c, port=5432]
    environment:
      POSTGRES_USER: seqbench
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
      POSTGRES_DB: airflow
    volumes:
      - postgres:/var/lib/postgresql
      - ./create_mlflow_database.sql:/docker-entrypoint-initdb.d/mlflow.sql:ro
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, seqbench, -d, airflow]

  redis:
    <<: *service
    image: redis:8
    user: redis
    command:
      - sh
      - -c
      - exec redis-server --bind 0.0.0.0 --port 6379 --appendonly yes --requirepass "$$REDISCLI_AUTH"
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: [redis:/data]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli -h 127.0.0.1 -p 6379 ping | grep -q PONG]

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    entrypoint: [weed]
    # Master, volume and filer ask for no credentials, so they stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.port=9333
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.port=9340
      - -volume.max=0
      - -filer.port=8888
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *s3-environment
    volumes: [s3:/data]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8333/healthz"]

  setup:
    <<: *airflow
    restart: "no"
    command:
      - sh
      - -ec
      - |
        airflow db migrate
        airflow pools set gpu "$$GPUS" "Trainings at a time: one for each GPU"
        python - <<PYTHON
        import boto3
        s3 = boto3.client("s3")
        if "seqbench" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="seqbench")
        PYTHON
    environment:
      <<: *airflow-environment
      GPUS: ${GPUS:-1}
    depends_on:
      postgres: { condition: service_healthy }
      s3: { condition: service_healthy }

  mlflow:
    <<: *image
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --artifacts-destination=s3://seqbench/mlflow
      - --allowed-hosts=mlflow:5000,127.0.0.1:5000,localhost:5000
    environment:
      <<: *s3-environment
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://seqbench:${POSTGRES_PASSWORD}@postgres:5432/mlflow
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      setup: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  api-server:
    <<: *airflow
    command:
      - sh
      - -ec
      - |
        (umask 077; printf '{"admin": "%s"}' "$$ADMIN_PASSWORD" > /state/passwords.json)
        exec airflow api-server --host 0.0.0.0 --port 8080
    environment:
      <<: *airflow-environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run docker/make-secrets}
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /state/passwords.json
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      setup: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/version')"]

  dag-processor:
    <<: *airflow
    # With our code imported once, and not in each parse of each file.
    command:
      - python
      - -c
      - import pipeline.orchestration.preloaded.for_parsing, airflow.__main__ as cli; cli.main()
      - dag-processor
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  worker:
    <<: *worker
    command: [seqbench, worker, --log-host, 0.0.0.0]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      <<: *build
      args: {}
    command: &train [seqbench, worker, --gpu, --log-host, 0.0.0.0]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

  # Serves the gpu queue with the CPU.
  no-gpu-worker:
    <<: *worker
    profiles: [no-gpu]
    command: *train
    environment:
      <<: *airflow-environment
      SEQBENCH_DEVICE: cpu

volumes:
  postgres:
  redis:
  s3:
