# Workers, `serve` and Redis, with no autoscaler. ../keda adds one. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
  - redis
