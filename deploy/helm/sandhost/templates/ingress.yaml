{{- if .Values.ingress.enabled }}
{{- $api := required "ingress.host is required with ingress.enabled" .Values.ingress.host }}
{{- $backends := dict $api "api" }}
{{- if and .Values.ports.enabled .Values.ports.publicURL }}
{{- $ports := regexReplaceAll `^https?://([^:/]+).*$` .Values.ports.publicURL "${1}" }}
{{- if eq $ports $api }}
{{- fail "ports.publicURL needs another host than ingress.host, or a sandbox's pages would have the API's origin" }}
{{- end }}
{{- $_ := set $backends $ports "ports" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "sandhost.metadata" . | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - secretName: {{ . | quote }}
      hosts: {{ keys $backends | sortAlpha | toJson }}
  {{- end }}
  rules:
    {{- range $host, $port := $backends }}
    - host: {{ $host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "sandhost.name" $ }}
                port: { name: {{ $port }} }
    {{- end }}
{{- end }}
