apiVersion: v1
kind: Service
metadata:
  {{- include "sandhost.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "sandhost.selector" . | nindent 4 }}
  ports:
    - { name: api, port: 8080, targetPort: api }
    {{- if .Values.ports.enabled }}
    - { name: ports, port: 8081, targetPort: ports }
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "sandhost.name" . }}-peers
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sandhost.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A replica that is full or draining is not ready, and still serves its sandboxes.
  publishNotReadyAddresses: true
  selector:
    {{- include "sandhost.selector" . | nindent 4 }}
  ports:
    - { name: api, port: 8080, targetPort: api }
