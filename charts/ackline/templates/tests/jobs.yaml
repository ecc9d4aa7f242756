{{- /* The doctor's checks, and one job through each worker's first queue. */}}
{{- $commands := dict "test" (list "doctor") }}
{{- range $name, $worker := include "ackline.workers" . | fromJson }}
{{- if .testType }}
{{- $type := printf "--type=%s" .testType }}
{{- $_ := set $commands (printf "test-%s" $name) (list "enqueue" $type "--max-attempts=1" "--expires-in=4m" "--wait" "--" (first .queueNames) .test.payload) }}
{{- end }}
{{- end }}
{{- /* An uninstall leaves hooks behind. Before 4.1, Helm would delete these pods before `--logs` has read them. */}}
{{- $deletes := semverCompare ">=4.1.0-0" .Capabilities.HelmVersion.Version }}
{{- range $part, $args := $commands }}
---
apiVersion: v1
kind: Pod
metadata:
  {{- include "ackline.metadata" (list $ $part) | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation{{ if $deletes }},hook-succeeded,hook-failed{{ end }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  {{- include "ackline.commandPod" (list $ $args) | nindent 2 }}
{{- end }}
