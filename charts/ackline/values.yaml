# docs/kubernetes.md explains these values, and values.schema.json checks them.

image:
  repository: ackline
  # The chart's appVersion if it is empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What every key in Redis starts with.
prefix: ackline

# The text of ackline.toml, for `serve` and every worker: --set-file config=ackline.toml
config: ""

# Each entry is a Deployment, and takes any key of workerDefaults. Set `default` to null to remove it.
workers:
  default:
    concurrency: 40

workerDefaults:
  # NAME or NAME:WEIGHT. If there are none, the worker serves the queue that has its own name.
  queues: []
  # The slots of one pod. The autoscaler's thresholds follow from it.
  concurrency: 40
  # How long a job may run. The worker's grace is 30 s more, and the pod's termination grace 40 s more.
  timeoutSeconds: 120
  leaseSeconds: 8
  # Keys that differ from `image` above. Its entrypoint must be ackline.
  image: {}
  # The program of a Python, Node or PHP image, such as [python, -m, ackline, tasks].
  pool: []
  # Handlers that only this worker has, as TOML tables that are added to `config`.
  config: ""
  env: []
  envFrom: []
  resources:
    # Without a CPU limit, since a pod that is throttled cannot renew its leases.
    requests: { memory: 128Mi, cpu: 250m }
    limits: { memory: 256Mi }
  # The number of pods without KEDA.
  replicas: 2
  autoscaling:
    enabled: true
    # `streams` reads Redis. `demand` asks `serve`, which also knows the limits.
    # `auto` is `demand` if `config` gives one of the worker's queues a limit or a rate, and otherwise `streams`.
    trigger: auto
    # With several queues, the pods follow the `busiest`, or their `sum`, which suits the shards of one queue.
    follow: busiest
    minReplicas: 0
    maxReplicas: 50
    # How long a job can wait before the first pod is started. With more than 30, short jobs can go unseen.
    pollingSeconds: 1
    # How long the last pod stays after the queues fall idle. It is at least 30.
    cooldownSeconds: 300
    scaleDownWindowSeconds: 120
  # Has a rollout wait one job timeout after each quarter of the pods, so that few more jobs run than there are slots.
  pacedRollout: false
  # With admissionPolicy, has scaling in remove idle pods first.
  podDeletionCost: true
  # The job that `helm test` adds. Without a type it is one that the chart brings. A pool, or an image with Rust handlers, then gets none.
  test: { type: "", payload: "{}" }
  # Containers that start before the worker and stop after it (Kubernetes 1.29 or later).
  sidecars: []
  volumes: []
  volumeMounts: []
  # An existing service account, in place of the chart's.
  serviceAccountName: ""
  runAsUser: 65532
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

serve:
  replicas: 2
  env: []
  envFrom: []
  resources:
    requests: { memory: 32Mi, cpu: 50m }
    limits: { memory: 128Mi }
  dashboard:
    # A Secret with the key `password`. Without one, the chart makes a password and keeps it.
    existingSecret: ""
  api:
    # A Secret with the key `tokens`. Without one, the HTTP API is off.
    existingSecret: ""
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

# The relay of docs/outbox.md. It runs if there is a url, and stays up while workers are at zero.
outbox:
  # With its user but no password, such as postgres://app@db/shop?sslmode=verify-full
  url: ""
  # A direct URL of Postgres for notifications, if url leads through PgBouncer.
  notifyUrl: ""
  # The Secret that has the password.
  existingSecret: ""
  passwordKey: password
  # A Secret whose keys become files in /etc/ackline-database-tls, for a URL's sslrootcert and the like.
  tlsSecret: ""
  replicas: 2
  env: []
  envFrom: []
  resources:
    requests: { memory: 32Mi, cpu: 50m }
    limits: { memory: 512Mi }
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

redis:
  # An outside Redis, with its user but no password. If it is empty, the chart runs one.
  #   rediss://USER@HOST:6380/DATABASE   redis+sentinel://HOST,HOST/NAME   redis://HOST,HOST (a cluster)
  url: ""
  # Says that a URL with one host is a cluster, which KEDA cannot find out.
  cluster: false
  # The Secret that has the password. For the chart's own Redis, one is made and kept if this is empty.
  existingSecret: ""
  passwordKey: password
  sentinel:
    # The login for the Sentinels themselves. The password is under this key of existingSecret.
    username: ""
    passwordKey: ""
  tls:
    # A Secret with a private CA, a client certificate, or both, under the keys that follow.
    existingSecret: ""
    caKey: ca.crt
    certKey: ""
    keyKey: ""
    serverName: ""
    insecure: false
  bundled:
    image: redis:7
    # The pod's memory. Redis's maxmemory is half of it.
    memoryMiB: 1024
    storage: 4Gi
    storageClassName: ""
    nodeSelector: {}
    tolerations: []
    affinity: {}

keda:
  # true, false, or auto for wherever the cluster has KEDA.
  enabled: auto
  namespace: keda

# Lets each worker publish its own pod's deletion cost, and change nothing else, so that scaling in removes idle pods first.
# It needs Kubernetes 1.32, and rights on the whole cluster.
admissionPolicy:
  enabled: false

podDisruptionBudget:
  enabled: true

ingress:
  enabled: false
  host: ""
  # Where the dashboard is. Only this path and the API's are let in, since /metrics asks for no password.
  path: /jobs
  className: ""
  # Passwords and tokens pass here, so give a Secret with a certificate, or say that TLS ends before the Ingress.
  tlsSecret: ""
  tlsEndsEarlier: false
  annotations: {}

networkPolicy:
  enabled: false
  # Peers, as in a NetworkPolicy's `from`. The chart's own pods and KEDA are always let in.
  toRedis: []
  toHttp: []

monitoring:
  # For the Prometheus Operator.
  podMonitor: false
  alerts: false
  # kube-prometheus-stack takes only those that have its release's name.
  labels: { release: kube-prometheus-stack }
  # For Grafana's dashboard sidecar.
  dashboard: false
