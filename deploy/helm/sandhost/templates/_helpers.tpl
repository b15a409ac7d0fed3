{{/* A StatefulSet's name must leave room for the hash in its pods' labels. */}}
{{- define "sandhost.name" -}}
{{- ternary .Release.Name (printf "%s-sandhost" .Release.Name) (contains "sandhost" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "sandhost.secret" -}}
{{- .Values.auth.existingSecret | default (include "sandhost.name" .) -}}
{{- end -}}

{{- define "sandhost.selector" -}}
app.kubernetes.io/name: sandhost
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "sandhost.labels" -}}
{{ include "sandhost.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "sandhost.metadata" -}}
name: {{ include "sandhost.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "sandhost.labels" . | nindent 2 }}
{{- end -}}

{{- define "sandhost.portsTable" -}}
[ports]
enabled = {{ .Values.ports.enabled }}
listen = "0.0.0.0:8081"
public_url = {{ .Values.ports.publicURL | quote }}
url_lifetime = {{ .Values.ports.urlLifetime | quote }}
max_connections = {{ int .Values.ports.maxConnections }}
{{- end -}}

{{/* The operator's part comes first, so that the lines in errors are the operator's own. */}}
{{- define "sandhost.config" -}}
{{- if regexMatch `(?m)^\s*\[\s*(cluster|ports)\s*\]` .Values.config -}}
{{- fail "config must not have [cluster] or [ports]: the chart writes them from its values" -}}
{{- end -}}
{{- if regexMatch `(?m)^[^#\n]*keys_secret["']?\s*=` .Values.config -}}
{{- fail "config must not have keys_secret: the chart makes that Secret, and names it" -}}
{{- end -}}
{{- $name := include "sandhost.name" . -}}
{{ with .Values.config }}{{ . }}
{{ end -}}
[cluster]
peer_url = "http://{{ $name }}-{n}.{{ $name }}-peers.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}:8080"
replicas = {{ int .Values.replicas }}
draining = {{ toJson .Values.draining }}
lost_after = {{ int .Values.lostAfterSeconds }}
drain_delay = {{ int .Values.shutdown.delaySeconds }}
drain_timeout = {{ int .Values.shutdown.timeoutSeconds }}

{{ include "sandhost.portsTable" . }}
{{ end -}}

{{/* Not empty if the servers keep keys in the chart's Secret: config has teams, and no keys_file. Only then do the pods get credentials. */}}
{{- define "sandhost.usesKeys" -}}
{{- if and (regexMatch `(?m)^\s*\[?\s*["']?teams["']?\s*[.\]=]` .Values.config) (not (regexMatch `(?m)^[^#\n]*keys_file["']?\s*=` .Values.config)) -}}
true
{{- end -}}
{{- end -}}
