{{- if not .Values.auth.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "sandhost.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "sandhost.metadata" . | nindent 2 }}
data:
  {{- range list "token" "cluster-secret" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
