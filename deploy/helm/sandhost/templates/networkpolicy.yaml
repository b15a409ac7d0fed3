{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sandhost.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sandhost.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 8080 }]
      from:
        - podSelector:
            matchLabels:
              {{- include "sandhost.selector" . | nindent 14 }}
    - ports: [{ port: 8080 }{{ if .Values.ports.enabled }}, { port: 8081 }{{ end }}]
      {{- with .Values.networkPolicy.from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    - ports: [{ port: 8080 }]
      to:
        - podSelector:
            matchLabels:
              {{- include "sandhost.selector" . | nindent 14 }}
    # To any address, as a node's own DNS cache is no pod.
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- if .Values.networkPolicy.internet }}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: "2000::/3"
    {{- end }}
    {{- if include "sandhost.usesKeys" . }}
    {{- toYaml (list .Values.networkPolicy.apiServer) | nindent 4 }}
    {{- end }}
    {{- with .Values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
