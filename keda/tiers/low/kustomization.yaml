# Lazy: from zero, with no slots spare, and one more pod only for every five pods' worth of backlog.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
nameSuffix: -low
resources:
  - ../../../k8s/base/worker
  - ../../default
labels:
  - pairs: { app.kubernetes.io/component: worker-low }
    includeSelectors: true
patches:
  - target: { kind: Deployment }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/env/-, value: { name: ACKLINE_QUEUE, value: low } }
  - target: { kind: ScaledObject }
    patch: |
      - { op: replace, path: /spec/triggers/0/metadata/stream, value: "ackline:{low}" }
      - { op: replace, path: /spec/triggers/1/metadata/stream, value: "ackline:{low}" }
      - { op: replace, path: /spec/triggers/2/metadata/listName, value: "ackline:{low}:active" }
      - { op: replace, path: /spec/triggers/3/metadata/listName, value: "ackline:{low}:paused" }
      - { op: replace, path: /spec/maxReplicaCount, value: 10 }
      - { op: replace, path: /spec/pollingInterval, value: 30 }
      - op: replace
        path: /spec/advanced/scalingModifiers/formula
        value: "nil in [running, backlog, active, paused] ? 1.0 : max(active, (paused > 0 ? 0.0 : max(backlog / 5, running)))"
