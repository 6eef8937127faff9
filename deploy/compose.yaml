# A Ray head, its workers and MinIO on one machine. README.md says how to use it.
name: mithridate

x-node: &node
  image: mithridate:cpu
  pull_policy: never  # it is built here; a registry's image of that name is someone else's
  init: true
  shm_size: 2gb  # Ray's object store
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a random secret}
    RAY_USAGE_STATS_ENABLED: "0"
    RAY_USAGE_STATS_REPORT_URL: disabled
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: ${MINIO_ROOT_USER:?set it to a name for the store's key}
    AWS_SECRET_ACCESS_KEY: ${MINIO_ROOT_PASSWORD:?set it to a random secret}
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"

services:
  head:
    <<: *node
    build: {context: .., dockerfile: deploy/Dockerfile}
    # Docker forwards the published port to the container's own address, hence 0.0.0.0.
    command: ray start --block --head --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0
    ports: ["127.0.0.1:8265:8265"]
    healthcheck:
      test: [CMD, ray, health-check, --address, "head:6379"]
      interval: 10s
      start_period: 60s
    depends_on:
      bucket: {condition: service_completed_successfully}

  worker:
    <<: *node
    command: ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-2}
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      head: {condition: service_healthy}

  gpu-worker:
    <<: *node
    profiles: [gpu]
    image: mithridate:cuda
    build: {context: .., dockerfile: deploy/Dockerfile, args: {DEVICE: cuda}}
    command: ray start --block --address=head:6379
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    depends_on:
      head: {condition: service_healthy}

  minio:
    image: quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z
    command: server /data --address :9000
    environment:
      MINIO_ROOT_USER: ${MINIO_ROOT_USER:?set it to a name for the store's key}
      MINIO_ROOT_PASSWORD: ${MINIO_ROOT_PASSWORD:?set it to a random secret}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
      MINIO_CALLHOME_ENABLE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["store:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s

  bucket:
    <<: *node
    command:
      - python
      - -c
      - import s3fs; fs = s3fs.S3FileSystem(); fs.exists("mithridate") or fs.mkdir("mithridate")
    depends_on:
      minio: {condition: service_healthy}

volumes:
  store:
