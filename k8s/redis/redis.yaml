apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: redis
  template:
    metadata:
      labels:
        app.kubernetes.io/name: redis
    spec:
      # Longer than the workers'.
      terminationGracePeriodSeconds: 600
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:7
          # Rewriting the AOF forks, and workers may go past maxmemory to drain a full Redis.
          # So maxmemory is half of the pod's limit.
          command: [redis-server]
          args: [--appendonly, "yes", --save, "", --dir, /data, --maxmemory, 512mb,
                 --maxmemory-policy, noeviction, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: redis, key: password }
            - { name: SERVICE, value: redis }
          # If its Service has gone, this is an uninstall, and Redis stays for the workers that are finishing their
          # jobs: until no other client has spoken for 10 s. At a restart the Service answers or refuses, and Redis stops.
          lifecycle:
            preStop:
              exec:
                command:
                  - sh
                  - -c
                  - |
                    sleep 2
                    until timeout 2 redis-cli -h "$SERVICE" ping 2>&1 | grep -Eq 'PONG|refused' ||
                        [ "$(redis-cli client list | grep -c ' idle=[0-9] ')" -le 1 ]; do
                      sleep 1
                    done
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            exec:
              command: [sh, -c, redis-cli ping | grep -q PONG]
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: { memory: 1024Mi, cpu: 100m }
            limits: { memory: 1024Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 4Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector:
    app.kubernetes.io/name: redis
  ports:
    - { name: redis, port: 6379, targetPort: redis }
