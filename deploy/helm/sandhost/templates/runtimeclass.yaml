{{- with .Values.runtimeClass.handler }}
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: {{ required "runtimeClass.name is required with runtimeClass.handler" $.Values.runtimeClass.name | quote }}
  labels:
    {{- include "sandhost.labels" $ | nindent 4 }}
handler: {{ . | quote }}
{{- end }}
