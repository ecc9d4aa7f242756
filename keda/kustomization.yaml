# The default install: workers that scale from 0 to 50 pods. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
resources:
  - ../k8s
  - auth
  - default
