{{- $part := list . "outbox" }}
{{- $outbox := .Values.outbox }}
{{- range $name := list "url" "notifyUrl" }}
  {{- $url := get $outbox $name | trim }}
  {{- if regexMatch "^[^/]*//[^@]*:.*@|[?&]password=" $url }}
    {{- fail (printf "outbox.%s has a password, which would be readable in the pod's spec. Put it in a Secret, and name that in outbox.existingSecret" $name) }}
  {{- else if and $url (not (regexMatch "^(postgres(ql)?|mysql|mariadb)://" $url)) }}
    {{- fail (printf "outbox.%s must start with postgres:// or mysql://. For SQLite, run the relay beside the application" $name) }}
  {{- end }}
{{- end }}
{{- if trim $outbox.url }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "ackline.metadata" $part | nindent 2 }}
spec:
  replicas: {{ int $outbox.replicas }}
  selector:
    matchLabels:
      {{- include "ackline.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "ackline.selector" $part | fromYaml) $outbox.podLabels | toJson }}
      annotations: {{ toJson $outbox.podAnnotations }}
    spec:
      terminationGracePeriodSeconds: 10
      automountServiceAccountToken: false
      {{- include "ackline.pod" (list . $outbox) | nindent 6 }}
      containers:
        - {{ include "ackline.container" (list . .Values.image) | indent 10 | trim }}
          args: [outbox, run]
          env:
            - { name: ACKLINE_DATABASE, value: {{ trim $outbox.url | quote }} }
            {{- with trim $outbox.notifyUrl }}
            - { name: ACKLINE_NOTIFY_DATABASE, value: {{ quote . }} }
            {{- end }}
            {{- if $outbox.existingSecret }}
            - { name: ACKLINE_DATABASE_PASSWORD_FILE, value: /etc/ackline-database/password }
            {{- end }}
            - { name: ACKLINE_LISTEN, value: ":8080" }
            - { name: ACKLINE_LOG_FORMAT, value: json }
            {{- include "ackline.redisEnv" . | nindent 12 }}
            {{- range $outbox.env }}
            - {{ toJson . }}
            {{- end }}
          envFrom: {{ toJson $outbox.envFrom }}
          {{- include "ackline.probes" "/readyz" | nindent 10 }}
          resources: {{ toJson $outbox.resources }}
          volumeMounts:
            - { name: redis, mountPath: /etc/ackline-redis, readOnly: true }
            {{- if $outbox.existingSecret }}
            - { name: database, mountPath: /etc/ackline-database, readOnly: true }
            {{- end }}
            {{- if $outbox.tlsSecret }}
            - { name: database-tls, mountPath: /etc/ackline-database-tls, readOnly: true }
            {{- end }}
      volumes:
        {{- include "ackline.redisVolume" . | nindent 8 }}
        {{- with $outbox.existingSecret }}
        - name: database
          secret:
            secretName: {{ quote . }}
            items: [{ key: {{ quote $outbox.passwordKey }}, path: password }]
        {{- end }}
        {{- with $outbox.tlsSecret }}
        - name: database-tls
          secret: { secretName: {{ quote . }} }
        {{- end }}
{{- else if or $outbox.notifyUrl $outbox.existingSecret $outbox.tlsSecret }}
  {{- fail "the outbox's other values need outbox.url" }}
{{- end }}
