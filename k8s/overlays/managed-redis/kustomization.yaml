# The default install on a Redis outside the cluster, over TLS. Put its address in all five places.
# It must have maxmemory-policy noeviction, and cluster mode off. For a user, a private CA, Sentinel or a
# cluster, use the Helm chart.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
resources:
  - ../../base
  - ../../../keda/auth
  - ../../../keda/default
configMapGenerator:
  - name: ackline-redis
    behavior: merge
    literals:
      - REDIS_SCHEME=rediss
      - REDIS_ADDRESS=redis.example.com:6380
patches:
  - target: { kind: ScaledObject }
    patch: |
      - { op: replace, path: /spec/triggers/0/metadata/address, value: "redis.example.com:6380" }
      - { op: replace, path: /spec/triggers/1/metadata/address, value: "redis.example.com:6380" }
      - { op: replace, path: /spec/triggers/2/metadata/address, value: "redis.example.com:6380" }
      - { op: replace, path: /spec/triggers/3/metadata/address, value: "redis.example.com:6380" }
      - { op: add, path: /spec/triggers/0/metadata/enableTLS, value: "true" }
      - { op: add, path: /spec/triggers/1/metadata/enableTLS, value: "true" }
      - { op: add, path: /spec/triggers/2/metadata/enableTLS, value: "true" }
      - { op: add, path: /spec/triggers/3/metadata/enableTLS, value: "true" }
