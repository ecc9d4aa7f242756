{{- $redis := include "ackline.redis" . | fromJson }}
{{- if $redis.isBundled }}
{{- $part := list . "redis" }}
{{- $own := .Values.redis.bundled }}
{{- $longest := 0 }}
{{- range include "ackline.workers" . | fromJson }}{{ $longest = max $longest .terminationSeconds }}{{ end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "ackline.metadata" $part | nindent 2 }}
spec:
  serviceName: {{ include "ackline.name" $part }}
  replicas: 1
  selector:
    matchLabels:
      {{- include "ackline.selector" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ackline.selector" $part | nindent 8 }}
    spec:
      {{- /* It is rounded up to 10 minutes, so that few changes of a timeout restart Redis. */}}
      terminationGracePeriodSeconds: {{ div (add $longest 609) 600 | mul 600 }}
      automountServiceAccountToken: false
      {{- include "ackline.pod" (list . (merge (dict "runAsUser" 999 "ownsVolumes" true) $own)) | nindent 6 }}
      containers:
        - name: redis
          image: {{ $own.image | quote }}
          {{- /* Rewriting the AOF forks, and workers may go past maxmemory to drain a full Redis. */}}
          command: [redis-server]
          args: [--appendonly, "yes", --save, "", --dir, /data, --maxmemory, {{ div $own.memoryMiB 2 }}mb,
                 --maxmemory-policy, noeviction, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: { name: {{ $redis.secret | quote }}, key: {{ .Values.redis.passwordKey | quote }} }
            - { name: SERVICE, value: {{ include "ackline.name" $part }} }
          {{- /* If its Service has gone, this is an uninstall, and Redis stays for the workers that are finishing their
          jobs: until no other client has spoken for 10 s. At a restart the Service answers or refuses, and Redis stops. */}}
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
            requests: { memory: {{ int $own.memoryMiB }}Mi, cpu: 100m }
            limits: { memory: {{ int $own.memoryMiB }}Mi }
          {{- include "ackline.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ $own.storage | quote }} }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "ackline.metadata" $part | nindent 2 }}
spec:
  selector:
    {{- include "ackline.selector" $part | nindent 4 }}
  ports:
    - { name: redis, port: 6379, targetPort: redis }
{{- end }}
