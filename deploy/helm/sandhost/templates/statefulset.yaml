{{- $name := include "sandhost.name" . }}
{{- $confines := has .Values.isolation (list "namespace" "gvisor") }}
{{- if and .Values.privileged (not $confines) }}
{{- fail "privileged is only for isolation \"namespace\"; the other levels need no privilege" }}
{{- end }}
{{- $shutdown := .Values.shutdown }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "sandhost.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  serviceName: {{ $name }}-peers
  # In order, a full replica would keep the next from ever starting.
  podManagementPolicy: Parallel
  updateStrategy:
    type: {{ .Values.updateStrategy }}
  selector:
    matchLabels:
      {{- include "sandhost.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "sandhost.selector" . | fromYaml | mustMergeOverwrite (deepCopy .Values.podLabels) | toYaml | nindent 8 }}
      annotations:
        # Of what the chart writes, only this table needs a restart.
        checksum/ports: {{ include "sandhost.portsTable" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- if include "sandhost.usesKeys" . }}
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: true
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add (max $shutdown.delaySeconds $shutdown.timeoutSeconds) $shutdown.stopSeconds }}
      {{- with .Values.runtimeClass.name }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      {{- if and $confines (not .Values.privileged) }}
      # Kubernetes unmasks /proc only in a user namespace.
      hostUsers: false
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each start would change the mode of every sandbox's files.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: sandhost
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --watch]
          env:
            - { name: SANDHOST_CONFIG, value: /config/sandbox.toml }
            - { name: SANDHOST_ISOLATION, value: {{ .Values.isolation | quote }} }
            - name: SANDHOST_REPLICA
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            {{- range $variable, $key := dict "AUTH_TOKEN" "token" "JWT_PUBLIC_KEY" "jwt-public-key" "SANDHOST_CLUSTER_SECRET" "cluster-secret" }}
            - name: {{ $variable }}
              valueFrom:
                secretKeyRef: { name: {{ include "sandhost.secret" $ | quote }}, key: {{ $key }}, optional: true }
            {{- end }}
            {{- if include "sandhost.usesKeys" . }}
            - { name: SANDHOST_KEYS_SECRET, value: {{ $name }}-keys }
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: api, containerPort: 8080 }
            {{- if .Values.ports.enabled }}
            - { name: ports, containerPort: 8081 }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: api }
            periodSeconds: 1
            failureThreshold: 300
          # It is patient, as a restart ends every process in the replica's sandboxes.
          livenessProbe:
            httpGet: { path: /healthz, port: api }
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: api }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 3
          securityContext:
            readOnlyRootFilesystem: true
            {{- if .Values.privileged }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            {{- if $confines }}
            # The server makes namespaces and mounts, and gives each sandbox a filter of its own.
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
            procMount: Unmasked
            {{- else }}
            seccompProfile: { type: RuntimeDefault }
            {{- end }}
            {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/sandhost }
            # Not under /etc, which sandboxes see, and not by subPath, which is never updated.
            - { name: config, mountPath: /config, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            - { name: home, mountPath: /home/gem }
            {{- if .Values.plugins.volume }}
            - { name: plugins, mountPath: /plugins, readOnly: true }
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - { name: config, configMap: { name: {{ $name }} } }
        - { name: tmp, emptyDir: {} }
        - { name: home, emptyDir: {} }
        {{- with .Values.plugins.volume }}
        - name: plugins
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size | quote }}
