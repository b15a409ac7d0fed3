{{- $name := include "sandhost.name" . }}
# The servers keep the hashes of teams' keys here. It has no data, so that an upgrade leaves theirs alone.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-keys
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sandhost.labels" . | nindent 4 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sandhost.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sandhost.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-keys]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "sandhost.metadata" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
