{{/* What tells one queue's triggers from another's. A formula names them, so it has no hyphen. Takes the queue's index. */}}
{{- define "ackline.triggerSuffix" -}}
{{- if . }}_{{ . }}{{ end -}}
{{- end }}

{{/* The names of one queue's triggers, without the suffix, as a JSON array. Takes a worker. */}}
{{- define "ackline.triggerNames" -}}
{{- ternary (list "demand") (list "running" "backlog" "active" "paused") (eq .autoscaling.trigger "demand") | toJson -}}
{{- end }}

{{/* The slots that a worker needs, as KEDA's formula. Takes a worker. */}}
{{- define "ackline.formula" -}}
{{- $slots := int .concurrency -}}
{{- $names := list -}}
{{- $actives := list -}}
{{- $loads := list -}}
{{- range $index, $_ := .queueNames -}}
  {{- $suffix := include "ackline.triggerSuffix" $index -}}
  {{- range include "ackline.triggerNames" $ | fromJsonArray }}{{ $names = append $names (print . $suffix) }}{{ end -}}
  {{- if eq $.autoscaling.trigger "demand" -}}
    {{- $loads = append $loads (print "demand" $suffix) -}}
  {{- else -}}
    {{- $actives = append $actives (print "active" $suffix) -}}
    {{- /* Pods that hold jobs keep a quarter of their slots spare. */ -}}
    {{- $running := printf "running%s * %d / %d" $suffix $slots (div (mul $slots 3) 4 | max 1) -}}
    {{- /* A paused queue's pending count has jobs that were handed back, so it counts for nothing either. */ -}}
    {{- $loads = append $loads (printf "(paused%s > 0 ? 0.0 : max(backlog%s, %s))" $suffix $suffix $running) -}}
  {{- end -}}
{{- end -}}
{{- if eq (toString .autoscaling.follow) "sum" }}{{ $loads = list (join " + " $loads) }}{{ end -}}
{{- $terms := concat $actives $loads -}}
{{- /* During an outage, KEDA 2.20 can lose a trigger's value without an error, and would take the queue for idle. */ -}}
nil in [{{ join ", " $names }}] ? 1.0 : {{ if rest $terms }}max({{ join ", " $terms }}){{ else }}{{ first $terms }}{{ end }}
{{- end }}

{{/* Is empty unless the config limits how many jobs of these queues run or start. Takes (list CONFIG QUEUES). */}}
{{- define "ackline.isLimited" -}}
{{- $config := first . -}}
{{- range $queue := last . -}}
  {{- if pick (dig "queues" $queue dict $config) "limit" "rate" }}true{{ end -}}
  {{- range $config.shared_limits }}{{ if has $queue .queues }}true{{ end }}{{ end -}}
{{- end -}}
{{- end }}

{{/*
The number of pods that an autoscaled Deployment has now, if an upgrade has to repeat it. Takes (list $ PART).
When Helm stops setting the replicas that it set before, Kubernetes resets them to 1.
*/}}
{{- define "ackline.keptReplicas" -}}
{{- $namespace := (first .).Release.Namespace -}}
{{- $name := include "ackline.name" . -}}
{{- with $live := lookup "apps/v1" "Deployment" $namespace $name -}}
  {{- /* A client-side apply goes by the last manifest. That had replicas if it had no autoscaler, or kept them. */ -}}
  {{- $wasScaled := lookup "keda.sh/v1alpha1" "ScaledObject" $namespace $name -}}
  {{- $wouldReset := or (not $wasScaled) (dig "metadata" "annotations" "ackline/keeps-replicas" "" $live) -}}
  {{- /* A server-side apply goes by who owns the field, which is the autoscaler from its first change. */ -}}
  {{- range .metadata.managedFields -}}
    {{- $owned := dig "fieldsV1" "f:spec" dict . -}}
    {{- if and (eq .operation "Apply") (hasKey $owned "f:selector") }}{{ $wouldReset = hasKey $owned "f:replicas" }}{{ end -}}
  {{- end -}}
  {{- if and $wouldReset (ne (int .spec.replicas) 1) }}{{ int .spec.replicas }}{{ end -}}
{{- end -}}
{{- end }}
