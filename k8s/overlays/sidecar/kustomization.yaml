# An application beside each worker, as a native sidecar (Kubernetes 1.29 or later). It starts before
# the worker and is stopped after it, so that jobs can finish during the grace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ackline
resources:
  - ../../base
  - ../../redis
  - ../../../keda/auth
  - ../../../keda/default
patches:
  - target: { kind: Deployment, name: ackline-worker }
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args
        value: [worker, --http, "http://127.0.0.1:8000/job", --ready-url, "http://127.0.0.1:8000/up"]
      - op: add
        path: /spec/template/spec/initContainers
        value:
          - name: app
            image: your-app:1
            restartPolicy: Always
            resources:
              requests: { memory: 256Mi, cpu: 100m }
              limits: { memory: 512Mi }
            securityContext:
              allowPrivilegeEscalation: false
              capabilities: { drop: [ALL] }
