# Eager: always on, with half of its slots spare, and slow to shrink.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
nameSuffix: -critical
resources:
  - ../../../k8s/base/worker
  - ../../default
labels:
  - pairs: { app.kubernetes.io/component: worker-critical }
    includeSelectors: true
patches:
  - target: { kind: Deployment }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/env/-, value: { name: ACKLINE_QUEUE, value: critical } }
  - target: { kind: ScaledObject }
    patch: |
      - { op: replace, path: /spec/triggers/0/metadata/stream, value: "ackline:{critical}" }
      - { op: replace, path: /spec/triggers/1/metadata/stream, value: "ackline:{critical}" }
      - { op: replace, path: /spec/triggers/2/metadata/listName, value: "ackline:{critical}:active" }
      - { op: replace, path: /spec/triggers/3/metadata/listName, value: "ackline:{critical}:paused" }
      - { op: replace, path: /spec/minReplicaCount, value: 2 }
      - { op: replace, path: /spec/maxReplicaCount, value: 20 }
      - op: replace
        path: /spec/advanced/scalingModifiers/formula
        value: "nil in [running, backlog, active, paused] ? 1.0 : max(active, (paused > 0 ? 0.0 : max(backlog, running * 40 / 20)))"
      - { op: replace, path: /spec/advanced/horizontalPodAutoscalerConfig/behavior/scaleDown/stabilizationWindowSeconds, value: 300 }
      - { op: remove, path: /spec/pollingInterval }
      - { op: remove, path: /spec/cooldownPeriod }
