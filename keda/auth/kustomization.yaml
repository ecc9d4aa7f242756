# How KEDA gets Redis's password.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
resources:
  - authentication.yaml
