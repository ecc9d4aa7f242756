# The workers alone, so that a tier can have its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
resources:
  - worker.yaml
  - account.yaml
