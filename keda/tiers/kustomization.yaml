# A Deployment and a ScaledObject for each of the queues critical, default and low.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
resources:
  - ../../k8s
  - ../auth
  - ../default
  - critical
  - low
