apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
resources:
  - worker
  - serve.yaml
configMapGenerator:
  - name: ackline
    files:
      - ackline.toml
  - name: ackline-redis
    literals:
      - REDIS_SCHEME=redis
      - REDIS_ADDRESS=redis.ackline.svc.cluster.local:6379
