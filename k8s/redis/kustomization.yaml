# One Redis with a volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
resources:
  - redis.yaml
configurations:
  - references.yaml
