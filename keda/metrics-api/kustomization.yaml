# For a queue that has a limit or a rate: no pod starts only to wait.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
resources:
  - ../../k8s
  - ../default
patches:
  - target: { kind: ScaledObject }
    patch: |
      - { op: replace, path: /metadata/annotations/ackline~1reads, value: serve }
      - { op: replace, path: /spec/advanced/scalingModifiers/formula, value: "nil in [demand] ? 1.0 : demand" }
      - op: replace
        path: /spec/triggers
        value:
          - type: metrics-api
            name: demand
            metadata:
              url: http://ackline-serve.ackline.svc.cluster.local:8080/scale/default
              valueLocation: demand
              targetValue: "40"
      # After 15 failed polls, when `serve` or Redis is down. It keeps the pods that there are, and at least 2.
      # Before version 2.19, KEDA does not start those 2 if there is no pod.
      - { op: add, path: /spec/fallback, value: { failureThreshold: 15, replicas: 2, behavior: currentReplicasIfHigher } }
