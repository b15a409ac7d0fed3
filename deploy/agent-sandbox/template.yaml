# One Sandhost for each tenant, with the pod as the boundary. See docs/kubernetes.md.
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxTemplate
metadata:
  name: sandhost
spec:
  service: true
  podTemplate:
    metadata:
      labels:
        app.kubernetes.io/name: sandhost-tenant
    spec:
      runtimeClassName: gvisor
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Shutdown hooks have a minute.
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: sandhost
          image: sandhost:0.1.0
          args: [serve]
          env:
            - { name: SANDHOST_ISOLATION, value: none }
            - { name: WORKSPACE, value: /home/gem }
            # A warm pod starts before it has a tenant, so any token in it would be
            # every tenant's. It gets a public key, and admits only JWTs for its own name.
            - name: JWT_PUBLIC_KEY
              valueFrom:
                configMapKeyRef: { name: sandhost-jwt, key: public.pem }
            - name: SANDHOST_JWT_AUDIENCE
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          ports:
            - { name: api, containerPort: 8080 }
          # Not /readyz: a server that has no room for more sandboxes is still its tenant's only one.
          readinessProbe:
            httpGet: { path: /healthz, port: api }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 10
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 250m, memory: 1Gi }
            limits: { cpu: "2", memory: 2Gi, ephemeral-storage: 8Gi }
          # The data directory stays in the image, where the plugins are compiled already.
          volumeMounts:
            - { name: home, mountPath: /home/gem }
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
  # With isolation "none" this is all that limits a tenant's network.
  networkPolicy:
    ingress:
      - ports: [{ port: 8080 }]
        from:
          - podSelector:
              matchLabels:
                sandhost-client: "true"
    egress:
      - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
      - to:
          - ipBlock:
              cidr: 0.0.0.0/0
              except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
          - ipBlock:
              cidr: "2000::/3"
