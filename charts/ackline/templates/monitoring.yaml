{{- /* One Prometheus may watch several installs, so the rules and the panels name the pods of this one. */}}
{{- $install := printf "%s/%s" .Release.Namespace .Release.Name }}
{{- $workers := list }}
{{- range include "ackline.workers" . | fromJson }}{{ $workers = append $workers (include "ackline.name" (list $ .part)) }}{{ end }}
{{- $services := list (include "ackline.name" (list . "serve")) }}
{{- if .Values.outbox.url }}{{ $services = append $services (include "ackline.name" (list . "outbox")) }}{{ end }}
{{- $pods := printf "(%s)-.*" (concat $workers $services | join "|") }}
{{- with .Values.monitoring }}
{{- if .podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "ackline.metadata" (list $ "pods") | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ackline
      app.kubernetes.io/instance: {{ $.Release.Name | quote }}
  podMetricsEndpoints:
    - { port: http, interval: 15s }
{{- end }}
{{- if .alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "ackline.metadata" (list $ "alerts") | nindent 2 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $scope := printf "namespace=%q,pod=~%q" $.Release.Namespace $pods }}
  {{- $rules := $.Files.Get "files/alerts.yaml" | replace `namespace="ackline",pod=~"ackline-(serve|worker)-.*"` $scope }}
  {{- ($rules | replace "ackline/ackline" $install | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
{{- if .dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ackline.metadata" (list $ "grafana") | nindent 2 }}
    grafana_dashboard: "1"
data:
  {{- $uid := printf "ackline-%s" (sha256sum $install | trunc 12) }}
  {{- $dashboard := mergeOverwrite ($.Files.Get "files/dashboard.json" | fromJson) (dict "uid" $uid "title" (printf "Ackline %s" $install)) }}
  {{- $variables := dict "namespace" $.Release.Namespace "pods" $pods "workers" (join "|" $workers) }}
  {{- range $dashboard.templating.list }}{{ $_ := set . "query" (get $variables .name | default .query) }}{{ end }}
  {{ $uid }}.json: {{ $dashboard | toJson | toJson }}
{{- end }}
{{- end }}
