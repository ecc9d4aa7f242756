# A plain HPA, for a cluster without KEDA. It needs Prometheus to scrape `serve` (../../monitoring),
# and prometheus-adapter with adapter-values.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
resources:
  - ../../base
  - ../../redis
  - hpa.yaml
patches:
  - target: { kind: Deployment, name: ackline-worker }
    patch: |
      - { op: add, path: /spec/template/spec/containers/0/env/-, value: { name: ACKLINE_CONCURRENCY, value: "10" } }
