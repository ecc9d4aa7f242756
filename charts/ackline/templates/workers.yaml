{{- range $name, $worker := include "ackline.workers" . | fromJson }}
{{- $part := list $ .part }}
{{- $kept := and .isScaled (include "ackline.keptReplicas" $part) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ackline.metadata" $part | nindent 2 }}
data:
  ackline.toml: {{ toJson .wholeConfig }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ackline.metadata" $part | nindent 2 }}
  {{- if $kept }}
  annotations: { ackline/keeps-replicas: "true" }
  {{- end }}
spec:
  {{- if not .isScaled }}
  replicas: {{ int .replicas }}
  {{- else if $kept }}
  replicas: {{ $kept }}
  {{- end }}
  {{- /* With a surge, a lone pod stays until its successor is ready. */}}
  strategy:
    rollingUpdate: { maxUnavailable: 25%, maxSurge: {{ ternary "0" "25%" .pacedRollout }} }
  {{- /* A pod that is finishing its jobs does not count towards maxSurge, so only a pace bounds how many there are. */}}
  {{- if .pacedRollout }}
  minReadySeconds: {{ int .timeoutSeconds }}
  progressDeadlineSeconds: {{ add .timeoutSeconds 600 }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "ackline.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "ackline.selector" $part | fromYaml) .podLabels | toJson }}
      {{- $own := dict "checksum/config" (sha256sum .wholeConfig) "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "tmp" }}
      annotations: {{ mergeOverwrite $own .podAnnotations | toJson }}
    spec:
      terminationGracePeriodSeconds: {{ int .terminationSeconds }}
      serviceAccountName: {{ include "ackline.account" (list $ .) }}
      automountServiceAccountToken: {{ .podDeletionCost }}
      {{- include "ackline.pod" (list $ .) | nindent 6 }}
      {{- with .sidecars }}
      initContainers:
        {{- range . }}
        - {{ merge (dict "restartPolicy" "Always") . | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - {{ include "ackline.container" (list $ .image) | indent 10 | trim }}
          args:
            - worker
            {{- include "ackline.workerFlags" . | indent 12 }}
          env:
            - { name: ACKLINE_LISTEN, value: ":8080" }
            - { name: ACKLINE_LOG_FORMAT, value: json }
            {{- if not (or (contains "ACKLINE_RELEASE" (toJson .env)) (regexMatch `(?m)^\s*release\s*=` .wholeConfig)) }}
            - { name: ACKLINE_RELEASE, value: {{ (include "ackline.container" (list $ .image) | fromYaml).image | splitList ":" | last | quote }} }
            {{- end }}
            {{- if .podDeletionCost }}
            - { name: ACKLINE_POD_DELETION_COST, value: "true" }
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            {{- end }}
            {{- include "ackline.redisEnv" $ | nindent 12 }}
            {{- include "ackline.workerEnv" . | nindent 12 }}
          envFrom: {{ toJson .envFrom }}
          {{- include "ackline.probes" "/readyz" | nindent 10 }}
          resources: {{ toJson .resources }}
          volumeMounts:
            - { name: config, mountPath: /etc/ackline, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            - { name: redis, mountPath: /etc/ackline-redis, readOnly: true }
            {{- range .volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ include "ackline.name" $part }} }
        - name: tmp
          emptyDir: {}
        {{- include "ackline.redisVolume" $ | nindent 8 }}
        {{- range .volumes }}
        - {{ toJson . }}
        {{- end }}
{{- if $.Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "ackline.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: 25%
  {{- /* Pods are not ready while Redis is down, and that must not block the draining of a node. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "ackline.selector" $part | nindent 6 }}
{{- end }}
{{- end }}
