# The formula makes one number of the four triggers. There is no `fallback`: on these triggers it does not
# fire when Redis is down, and it wakes idle pods while the consumer group is missing.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: ackline-worker
  annotations:
    # For k8s/addresses.
    ackline/reads: redis
spec:
  scaleTargetRef:
    name: ackline-worker
  minReplicaCount: 0
  maxReplicaCount: 50
  pollingInterval: 1
  # Keep it at 30 or more, so that a few bad polls cannot remove busy pods.
  cooldownPeriod: 300
  advanced:
    # The slots that are needed, and the slots of one pod. Pods that hold jobs keep a quarter of theirs spare.
    # During an outage, KEDA 2.20 can lose a trigger's value without an error, and would take the queue for idle.
    scalingModifiers:
      formula: "nil in [running, backlog, active, paused] ? 1.0 : max(active, (paused > 0 ? 0.0 : max(backlog, running * 40 / 30)))"
      target: "40"
      metricType: AverageValue
    horizontalPodAutoscalerConfig:
      behavior:
        # Without this window, one job after a drop to zero brings back every pod.
        scaleDown:
          stabilizationWindowSeconds: 120
          policies:
            - { type: Percent, value: 50, periodSeconds: 60 }
  triggers:
    # Keeps the pods that hold jobs.
    - type: redis-streams
      name: running
      authenticationRef: { name: redis }
      metadata:
        address: redis.ackline.svc.cluster.local:6379
        stream: "ackline:{default}"
        consumerGroup: workers
    # Wakes from zero, and sees the backlog. Without a consumerGroup, KEDA reads the stream's length.
    - type: redis-streams
      name: backlog
      authenticationRef: { name: redis }
      metadata:
        address: redis.ackline.svc.cluster.local:6379
        stream: "ackline:{default}"
    # Is 1 while jobs run and for 35 s after, so that jobs that end between two polls keep a pod.
    - type: redis
      name: active
      authenticationRef: { name: redis }
      metadata:
        address: redis.ackline.svc.cluster.local:6379
        listName: "ackline:{default}:active"
    # Is 1 while the queue is paused or throttled.
    - type: redis
      name: paused
      authenticationRef: { name: redis }
      metadata:
        address: redis.ackline.svc.cluster.local:6379
        listName: "ackline:{default}:paused"
