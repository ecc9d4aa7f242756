{{- $part := list . "worker" }}
{{- $accounts := include "ackline.costAccounts" . | fromJsonArray -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ackline.metadata" $part | nindent 2 }}
automountServiceAccountToken: false
{{- if $accounts }}
---
{{- /* The status lets a pod's annotations be changed. Unlike the pod itself, it does not let an image be. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ackline.metadata" $part | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [pods/status], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "ackline.metadata" $part | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "ackline.name" $part }} }
subjects:
  {{- range $accounts }}
  - { kind: ServiceAccount, name: {{ quote . }}, namespace: {{ $.Release.Namespace | quote }} }
  {{- end }}
{{- /* A Role cannot be limited to one's own pod, so it never comes without this policy. */}}
{{- $policy := printf "%s.%s" (include "ackline.name" $part) .Release.Namespace }}
{{- $users := list }}
{{- range $accounts }}{{ $users = append $users (printf "system:serviceaccount:%s:%s" $.Release.Namespace .) }}{{ end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $policy }}
spec:
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status] }
  matchConditions:
    - name: from-a-worker
      expression: {{ printf "request.userInfo.username in %s" (toJson $users) | quote }}
  variables:
    - { name: before, expression: "oldObject.metadata.?annotations.orValue({})" }
    - { name: after, expression: "object.metadata.?annotations.orValue({})" }
  validations:
    - message: a worker may change only its own pod
      expression: >-
        object.metadata.name in request.userInfo.extra[?'authentication.kubernetes.io/pod-name'].orValue([])
    - message: a worker may change only its deletion cost
      expression: >-
        object.status == oldObject.status
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && [variables.before, variables.after].all(each, each.all(key,
        key == 'controller.kubernetes.io/pod-deletion-cost' || variables.before[?key] == variables.after[?key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $policy }}
spec:
  policyName: {{ $policy }}
  validationActions: [Deny]
{{- end }}
