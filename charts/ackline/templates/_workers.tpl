{{- define "ackline.hasKeda" -}}
{{- $wanted := toString .Values.keda.enabled -}}
{{- if or (eq $wanted "true") (and (eq $wanted "auto") (.Capabilities.APIVersions.Has "keda.sh/v1alpha1")) }}true{{ end -}}
{{- end }}

{{/* Every worker as JSON, by its name, with its defaults and all that is derived. */}}
{{- define "ackline.workers" -}}
{{- $all := dict -}}
{{- range $name, $own := .Values.workers }}{{ if not (kindIs "invalid" $own) -}}
  {{- $worker := mergeOverwrite (deepCopy $.Values.workerDefaults) (deepCopy $own) -}}
  {{- $queues := $worker.queues | default (list $name) -}}
  {{- $names := list -}}
  {{- range $queues }}{{ $names = append $names (regexReplaceAll ":[0-9]+$" . "") }}{{ end -}}
  {{- $config := printf "%s\n%s\n" $.Values.config $worker.config -}}
  {{- /* With the test's handler, the check would pass for an image that has no other. */ -}}
  {{- $mayLackHandlers := and $worker.image.repository (not (fromToml $config).handlers) -}}
  {{- $testType := $worker.test.type -}}
  {{- if not (or $worker.pool $testType $mayLackHandlers) -}}
    {{- $testType = "ackline.test" -}}
    {{- $config = printf "%s\n# For `helm test`.\n[handlers.\"ackline.test\"]\nexec = [\"/proc/self/exe\", \"--version\"]\n" $config -}}
  {{- end -}}
  {{- if eq $worker.autoscaling.trigger "auto" -}}
    {{- $isLimited := include "ackline.isLimited" (list (fromToml $config) $names) -}}
    {{- $_ := set $worker.autoscaling "trigger" (ternary "streams" "demand" (empty $isLimited)) -}}
  {{- end -}}
  {{- $derived := dict
    "part" (printf "worker-%s" $name)
    "queues" $queues
    "queueNames" $names
    "image" (mergeOverwrite (deepCopy $.Values.image) $worker.image)
    "wholeConfig" $config
    "testType" $testType
    "graceSeconds" (add $worker.timeoutSeconds 30)
    "terminationSeconds" (add $worker.timeoutSeconds 40)
    "isScaled" (and $worker.autoscaling.enabled (eq (include "ackline.hasKeda" $) "true"))
  -}}
  {{- $_ := set $worker "podDeletionCost" (and $worker.podDeletionCost $.Values.admissionPolicy.enabled) -}}
  {{- $_ := set $all $name (mergeOverwrite $worker $derived) -}}
{{- end }}{{ end -}}
{{- toJson $all -}}
{{- end }}

{{/* The flags and variables that a worker and its check have in common. Takes a worker. */}}
{{- define "ackline.workerFlags" -}}
{{- with .pool }}
- --pool
- --
{{- range . }}
- {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "ackline.workerEnv" -}}
- { name: ACKLINE_CONFIG, value: /etc/ackline/ackline.toml }
- { name: ACKLINE_QUEUE, value: {{ join "," .queues | quote }} }
- { name: ACKLINE_CONCURRENCY, value: "{{ int .concurrency }}" }
- { name: ACKLINE_TIMEOUT, value: {{ int .timeoutSeconds }}s }
- { name: ACKLINE_GRACE, value: {{ int .graceSeconds }}s }
- { name: ACKLINE_LEASE, value: {{ int .leaseSeconds }}s }
{{- with .env }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The service account of a worker's pods. Takes (list $ WORKER). */}}
{{- define "ackline.account" -}}
{{ (last .).serviceAccountName | default (include "ackline.name" (list (first .) "worker")) }}
{{- end }}

{{/* The service accounts of the pods that publish a deletion cost, as a JSON array. */}}
{{- define "ackline.costAccounts" -}}
{{- $accounts := list -}}
{{- range include "ackline.workers" . | fromJson -}}
  {{- if .podDeletionCost }}{{ $accounts = append $accounts (include "ackline.account" (list $ .)) }}{{ end -}}
{{- end -}}
{{- uniq $accounts | toJson -}}
{{- end }}
