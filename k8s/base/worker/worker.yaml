apiVersion: apps/v1
kind: Deployment
metadata:
  name: ackline-worker
spec:
  # No replicas: the autoscaler owns that, and an apply must not reset it.
  # With a surge, a lone pod stays until its successor is ready.
  strategy:
    rollingUpdate: { maxUnavailable: 25%, maxSurge: 25% }
  selector:
    matchLabels:
      app.kubernetes.io/name: ackline
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ackline
        app.kubernetes.io/component: worker
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp
    spec:
      terminationGracePeriodSeconds: 160
      serviceAccountName: ackline-worker
      automountServiceAccountToken: false
      # They would add variables that start with ACKLINE_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: ackline
          image: ackline:0.1.1
          args: [worker]
          envFrom:
            - configMapRef: { name: ackline-redis }
          env:
            - { name: ACKLINE_CONFIG, value: /etc/ackline/ackline.toml }
            - { name: ACKLINE_LOG_FORMAT, value: json }
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: redis, key: password }
            - name: API_KEY
              valueFrom:
                secretKeyRef: { name: ackline, key: api-key }
          ports:
            - { name: http, containerPort: 8080 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            # Without a CPU limit, since a pod that is throttled cannot renew its leases.
            requests: { memory: 128Mi, cpu: 250m }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/ackline, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: ackline }
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ackline-worker
spec:
  maxUnavailable: 25%
  # Pods are not ready while Redis is down, and that must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ackline
      app.kubernetes.io/component: worker
