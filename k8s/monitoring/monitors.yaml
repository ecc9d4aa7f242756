apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: ackline
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ackline
  podMetricsEndpoints:
    - { port: http, interval: 15s }
---
# KEDA's Helm chart opens this port with prometheus.operator.enabled=true.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: keda
spec:
  namespaceSelector:
    matchNames: [keda]
  selector:
    matchLabels:
      app.kubernetes.io/name: keda-operator
  endpoints:
    - { port: metrics, interval: 30s }
