apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sandhost.metadata" . | nindent 2 }}
data:
  {{- dict "sandbox.toml" (include "sandhost.config" .) | toYaml | nindent 2 }}
