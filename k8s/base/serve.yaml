apiVersion: apps/v1
kind: Deployment
metadata:
  name: ackline-serve
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: ackline
      app.kubernetes.io/component: serve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ackline
        app.kubernetes.io/component: serve
    spec:
      terminationGracePeriodSeconds: 10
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
          image: ackline:0.1.0
          args: [serve]
          envFrom:
            - configMapRef: { name: ackline-redis }
          env:
            - { name: ACKLINE_CONFIG, value: /etc/ackline/ackline.toml }
            - { name: ACKLINE_LOG_FORMAT, value: json }
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: redis, key: password }
            - name: ACKLINE_DASHBOARD_PASSWORD
              valueFrom:
                secretKeyRef: { name: dashboard, key: password, optional: true }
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
            requests: { memory: 32Mi, cpu: 10m }
            limits: { memory: 128Mi, cpu: 250m }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/ackline, readOnly: true }
      volumes:
        - name: config
          configMap: { name: ackline }
---
apiVersion: v1
kind: Service
metadata:
  name: ackline-serve
spec:
  selector:
    app.kubernetes.io/name: ackline
    app.kubernetes.io/component: serve
  ports:
    - { name: http, port: 8080, targetPort: http }
