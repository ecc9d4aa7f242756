{{- /* Refuses values that contradict each other, where the schema cannot see it. It renders nothing. */ -}}
{{- $workers := include "ackline.workers" . | fromJson -}}
{{- if not $workers }}{{ fail "workers is empty, so nothing would run jobs" }}{{ end -}}
{{- with .Values.ingress -}}
  {{- if and .enabled (eq (empty .tlsSecret) (not .tlsEndsEarlier)) -}}
    {{- fail "the Ingress carries the dashboard's password and the API's tokens, so it needs TLS. Set either ingress.tlsSecret, or ingress.tlsEndsEarlier=true if a load balancer or the controller has the certificate" -}}
  {{- end -}}
{{- end -}}
{{- $valueFor := dict "queues" "queues" "concurrency" "concurrency" "timeout" "timeoutSeconds" "grace" "timeoutSeconds" "lease" "leaseSeconds" "pod_deletion_cost" "podDeletionCost" -}}
{{- $variables := dict "QUEUE" "queues" "CONCURRENCY" "concurrency" "TIMEOUT" "timeoutSeconds" "GRACE" "timeoutSeconds" "LEASE" "leaseSeconds" -}}

{{- $pods := dict "serve" .Values.serve "outbox" .Values.outbox -}}
{{- range $name, $worker := $workers }}{{ $_ := set $pods (printf "workers.%s" $name) $worker }}{{ end -}}
{{- range $at, $pod := $pods -}}
  {{- range .env -}}
    {{- if regexMatch "^ACKLINE_(REDIS|SENTINEL|PREFIX$)" .name }}{{ fail (printf "%s.env sets %s, which KEDA must know too. Use the values redis and prefix" $at .name) }}{{ end -}}
  {{- end -}}
  {{- $request := include "ackline.bytes" (dig "requests" "memory" 0 .resources) | int64 -}}
  {{- $limit := include "ackline.bytes" (dig "limits" "memory" 0 .resources) | int64 -}}
  {{- if and $limit (gt $request $limit) }}{{ fail (printf "%s requests more memory than its limit. Raise %s.resources.limits.memory" $at $at) }}{{ end -}}
{{- end -}}

{{- range $name, $worker := $workers -}}
  {{- $at := printf "workers.%s" $name -}}
  {{- $config := fromToml .wholeConfig -}}
  {{- with $config.Error }}{{ fail (printf "config, with %s.config after it, is not valid TOML. Check it with `ackline config check --syntax`" $at) }}{{ end -}}

  {{- if and (get $.Values.workers $name).podDeletionCost (not $.Values.admissionPolicy.enabled) -}}
    {{- fail (printf "%s.podDeletionCost needs a Role, which comes only with admissionPolicy.enabled=true" $at) -}}
  {{- end -}}
  {{- if .config -}}
    {{- if not (regexMatch "^(\\s|#.*\\n)*\\[" .config) }}{{ fail (printf "%s.config must start with a table, such as [handlers.NAME]" $at) }}{{ end -}}
    {{- range without (fromToml .config | keys) "handlers" "worker" -}}
      {{- fail (printf "%s.config has %s, on which every pod must agree. Move it to config" $at .) -}}
    {{- end -}}
  {{- end -}}
  {{- range keys $config -}}
    {{- if regexMatch "^(redis|sentinel|prefix)" . }}{{ fail (printf "config sets %s, which KEDA must know too. Use the values redis and prefix" .) }}{{ end -}}
  {{- end -}}
  {{- range $table := list "worker" "serve" -}}
    {{- if dig $table "listen" "" $config }}{{ fail (printf "config sets %s.listen, and the chart's pods listen on :8080. Remove it" $table) }}{{ end -}}
  {{- end -}}
  {{- range $key, $value := $valueFor -}}
    {{- if hasKey ($config.worker | default dict) $key }}{{ fail (printf "config sets worker.%s, which the chart derives. Use %s.%s" $key $at $value) }}{{ end -}}
  {{- end -}}
  {{- range .env -}}
    {{- if and (hasPrefix "ACKLINE_" .name) (hasKey $variables (trimPrefix "ACKLINE_" .name)) -}}
      {{- fail (printf "%s.env sets %s, which the chart derives. Use %s.%s" $at .name $at (get $variables (trimPrefix "ACKLINE_" .name))) -}}
    {{- end -}}
  {{- end -}}

  {{- range $type, $handler := $config.handlers -}}
    {{- $seconds := 0.0 -}}
    {{- range regexFindAll "[0-9.]+ *[a-z]*" (dig "timeout" "" $handler | toString | lower) -1 -}}
      {{- $unit := regexFind "[a-z]+" . -}}
      {{- $scale := ternary 0.001 (get (dict "m" 60 "h" 3600 "d" 86400 "w" 604800 "y" 31557600) (trunc 1 $unit) | default 1) (regexMatch "^(ms|mil)" $unit) -}}
      {{- $seconds = addf $seconds (mulf (regexFind "[0-9.]+" .) $scale) -}}
    {{- end -}}
    {{- if gt $seconds (float64 $worker.timeoutSeconds) -}}
      {{- fail (printf "handler %s may run for longer than a pod waits for it. Raise %s.timeoutSeconds to %d" $type $at (ceil $seconds | int)) -}}
    {{- end -}}
  {{- end -}}

  {{- if and .pool (eq (int .concurrency) 40) (eq (dig "limits" "memory" "" .resources | toString) "256Mi") -}}
    {{- fail (printf "each slot of a Python or PHP pool is a process, and the default of 40 does not fit in 256Mi. Set %s.concurrency or %s.resources.limits.memory" $at $at) -}}
  {{- end -}}
  {{- if gt (int .autoscaling.minReplicas) (int .autoscaling.maxReplicas) -}}
    {{- fail (printf "%s.autoscaling.minReplicas is more than maxReplicas" $at) -}}
  {{- end -}}
  {{- if and .isScaled (not .autoscaling.minReplicas) (lt (int .autoscaling.cooldownSeconds) 30) -}}
    {{- fail (printf "with so short a cooldown, a few polls that fail while Redis is away could remove busy pods. Raise %s.autoscaling.cooldownSeconds to 30 or more" $at) -}}
  {{- end -}}
  {{- if and (dig "limits" "cpu" "" .resources) (lt (int .leaseSeconds) 30) -}}
    {{- fail (printf "%s has a CPU limit, and a throttled pod loses its leases. Remove the limit, or set leaseSeconds to 30 or more" $at) -}}
  {{- end -}}
  {{- if and .isScaled (eq .autoscaling.trigger "streams") $.Values.redis.tls.serverName -}}
    {{- fail (printf "KEDA cannot be given redis.tls.serverName. Set %s.autoscaling.trigger to demand" $at) -}}
  {{- end -}}
{{- end -}}
