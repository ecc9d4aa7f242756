# Several workers, each with its own image, and every option that the chart has.
config: |
  [queues.emails]
  limit = 100

  [schedules.digest]
  cron = "0 7 * * *"
  queue = "emails"
workers:
  default: null
  python:
    queues: [emails]
    concurrency: 8
    timeoutSeconds: 600
    image: { repository: example/python-worker, tag: 7 }
    pool: [python, -m, ackline, tasks]
    test: { type: ping }
    envFrom: [{ secretRef: { name: app } }]
    autoscaling: { trigger: demand, maxReplicas: 13 }
  reports:
    queues: ["urgent:3", "bulk:1"]
    concurrency: 1
    podDeletionCost: false
    pacedRollout: true
    autoscaling: { minReplicas: 1 }
    config: |
      [handlers.report]
      exec = ["cat"]
      timeout = "1m 30s"
  fixed:
    replicas: 0
    autoscaling: { enabled: false }
    serviceAccountName: cloud
    sidecars:
      - name: app
        image: example/app:1
        securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
keda: { enabled: true }
serve:
  api: { existingSecret: api-tokens }
admissionPolicy: { enabled: true }
ingress: { enabled: true, host: jobs.example.com, tlsSecret: jobs-tls }
networkPolicy:
  enabled: true
  toRedis: [{ podSelector: { matchLabels: { app: shop } } }]
monitoring: { podMonitor: true, alerts: true, dashboard: true }
