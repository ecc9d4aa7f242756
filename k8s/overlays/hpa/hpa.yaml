apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: ackline-worker
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: ackline-worker }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric:
          name: ackline_queue_depth
          selector:
            matchLabels: { queue: default }
        target: { type: AverageValue, averageValue: "10" }
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 120
