# Add this under `components` in your kustomization. See docs/migrating.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: ackline
resources:
  - bridge.yaml
