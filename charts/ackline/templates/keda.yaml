{{- $redis := include "ackline.redis" . | fromJson }}
{{- $login := list . "keda" }}
{{- $plain := dict }}
{{- with $redis.username }}{{ $_ := set $plain "username" . }}{{ end }}
{{- with .Values.redis.sentinel.username }}{{ $_ := set $plain "sentinelUsername" . }}{{ end }}
{{- if $redis.tls }}{{ $_ := set $plain "tls" "enable" }}{{ end }}
{{- $hasLogin := or $plain $redis.secret }}

{{- $server := dict (ternary "address" "addresses" (empty $redis.mode)) (join "," $redis.hosts) }}
{{- with $redis.master }}{{ $_ := set $server "sentinelMaster" . }}{{ end }}
{{- if ne $redis.database "0" }}{{ $_ := set $server "databaseIndex" $redis.database }}{{ end }}
{{- if .Values.redis.tls.insecure }}{{ $_ := set $server "unsafeSsl" "true" }}{{ end }}

{{- $readsRedis := false }}
{{- range $worker := include "ackline.workers" . | fromJson }}{{ if .isScaled }}
{{- $part := list $ .part }}
{{- $slots := int .concurrency }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "ackline.metadata" $part | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "ackline.name" $part }}
  {{- with .autoscaling }}
  minReplicaCount: {{ int .minReplicas }}
  maxReplicaCount: {{ int .maxReplicas }}
  {{- if not .minReplicas }}
  pollingInterval: {{ int .pollingSeconds }}
  cooldownPeriod: {{ int .cooldownSeconds }}
  {{- end }}
  advanced:
    scalingModifiers:
      formula: {{ include "ackline.formula" $worker | quote }}
      target: "{{ $slots }}"
      metricType: AverageValue
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: {{ int .scaleDownWindowSeconds }}
          policies:
            - { type: Percent, value: 50, periodSeconds: 60 }
  {{- if eq .trigger "demand" }}
  {{- /* Polls fail for 15 s or more before it starts pods, so that a failover or the start of `serve` does not. */}}
  fallback:
    failureThreshold: {{ ternary (div 15 .pollingSeconds | max 3) 3 (not .minReplicas) }}
    replicas: {{ min (max 2 .minReplicas) .maxReplicas }}
    behavior: currentReplicasIfHigher
  {{- end }}
  {{- end }}
  triggers:
    {{- range $index, $queue := .queueNames }}
    {{- $suffix := include "ackline.triggerSuffix" $index }}
    {{- if eq $worker.autoscaling.trigger "demand" }}
    - type: metrics-api
      name: demand{{ $suffix }}
      metadata:
        url: {{ printf "http://%s:8080/scale/%s" (include "ackline.host" (list $ "serve")) $queue | quote }}
        valueLocation: demand
        targetValue: "{{ $slots }}"
    {{- else }}
    {{- $readsRedis = true }}
    {{- $stream := printf "%s:{%s}" $.Values.prefix $queue }}
    {{- /* With a consumerGroup, KEDA reads the pending count, and without one the length. */}}
    {{- $reads := dict
      "running" (dict "stream" $stream "consumerGroup" "workers")
      "backlog" (dict "stream" $stream)
      "active" (dict "listName" (printf "%s:active" $stream))
      "paused" (dict "listName" (printf "%s:paused" $stream))
    }}
    {{- range $name := include "ackline.triggerNames" $worker | fromJsonArray }}
    {{- $metadata := get $reads $name }}
    - type: {{ list "redis" $redis.mode (and $metadata.stream "streams") | compact | join "-" }}
      name: {{ $name }}{{ $suffix }}
      {{- if $hasLogin }}
      authenticationRef: { name: {{ include "ackline.name" $login }} }
      {{- end }}
      metadata: {{ merge $metadata $server | toJson }}
    {{- end }}
    {{- end }}
    {{- end }}
{{- end }}{{ end }}

{{- if and $readsRedis $hasLogin }}
{{- with $plain }}
---
{{- /* None of these is secret, but a Secret is the one place where every version of KEDA takes them. */}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "ackline.metadata" $login | nindent 2 }}
stringData: {{ toJson . }}
{{- end }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "ackline.metadata" $login | nindent 2 }}
spec:
  secretTargetRef:
    {{- with $redis.secret }}
    - { parameter: password, name: {{ quote . }}, key: {{ $.Values.redis.passwordKey | quote }} }
    {{- end }}
    {{- with .Values.redis.sentinel.passwordKey }}
    - { parameter: sentinelPassword, name: {{ $redis.secret | quote }}, key: {{ quote . }} }
    {{- end }}
    {{- range $parameter, $_ := $plain }}
    - { parameter: {{ $parameter }}, name: {{ include "ackline.name" $login }}, key: {{ $parameter }} }
    {{- end }}
    {{- range $parameter, $key := include "ackline.tlsKeys" . | fromJson }}
    - { parameter: {{ $parameter }}, name: {{ $.Values.redis.tls.existingSecret | quote }}, key: {{ quote $key }} }
    {{- end }}
{{- end }}
