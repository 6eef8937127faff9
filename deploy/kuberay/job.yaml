# One job file, on a cluster that lasts as long as the job. ../README.md makes its two Secrets.
apiVersion: v1
kind: ConfigMap
metadata:
  name: mithridate-job
data:
  job.toml: |
    command = "graph audit"
    data = "s3://mithridate/data/my-graph"
    out = "s3://mithridate/runs/my-graph"
    device = "cuda"
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mithridate-audit
spec:
  entrypoint: python -m mithridate run /job/job.toml --address auto
  backoffLimit: 2  # each retry gets a new cluster, and resumes from the run folder
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token, secretName: mithridate-ray}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"  # the head runs drivers, and leaves the work to the workers
      template:
        spec:
          automountServiceAccountToken: false
          containers:
            - name: ray-head
              image: registry.example.com/mithridate:cpu
              # Repeats authOptions, which an older operator would not know.
              env: &env
                - {name: RAY_AUTH_MODE, value: token}
                - name: RAY_AUTH_TOKEN
                  valueFrom:
                    secretKeyRef: {name: mithridate-ray, key: auth_token}
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: RAY_USAGE_STATS_REPORT_URL, value: disabled}
              envFrom: &store
                - secretRef: {name: mithridate-store}
              securityContext: &unprivileged
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
              resources:
                limits: {cpu: "2", memory: 16Gi}
              volumeMounts:
                - {name: job, mountPath: /job, readOnly: true}
          volumes:
            - name: job
              configMap: {name: mithridate-job}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            automountServiceAccountToken: false
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: registry.example.com/mithridate:cuda
                env: *env
                envFrom: *store
                securityContext: *unprivileged
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
