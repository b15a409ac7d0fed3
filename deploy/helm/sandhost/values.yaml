# See docs/kubernetes.md.

# Changing the count restarts no pod. Drain a replica before you remove it.
replicas: 3
# The numbers of the replicas that take no new sandboxes.
draining: []

image:
  repository: sandhost
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

auth:
  # A Secret with the key "token", "jwt-public-key" or both. Its "cluster-secret" is
  # required without a token, and otherwise lets you change the token one pod at a time.
  # If this is empty, the chart makes a Secret, and keeps its values on an upgrade.
  existingSecret: ""

# namespace, virtual or none; see docs/security.md.
isolation: namespace
# For isolation "namespace" where a pod cannot have a user namespace: on older nodes, and under Kata.
privileged: false

runtimeClass:
  name: "" # such as gvisor or kata
  handler: "" # such as runsc; with it, the chart makes the RuntimeClass

# Your sandbox.toml, but for [cluster] and [ports], which the chart writes. A change
# reloads the servers, but the first team restarts them. Its secrets belong in env, and are named by value_env.
config: ""

plugins:
  # Any volume source that every pod can read. It appears at /plugins.
  volume: {}

ports:
  enabled: true
  # Such as https://*.ports.example.com. Without it, URLs lead to the Service's port 8081.
  publicURL: ""
  urlLifetime: 24h
  maxConnections: 256

# Seconds of silence after which requests for a replica fail at once.
lostAfterSeconds: 10
shutdown:
  # After SIGTERM a replica serves for at least so long, while the Service forgets it,
  delaySeconds: 5
  # and at most so long, while requests or commands are running.
  timeoutSeconds: 60
  # Then the sandboxes' hooks run. Keep this above limits.stop_time.
  stopSeconds: 75

# Kubernetes lets none of these change after the install.
storage:
  size: 50Gi
  className: "" # the cluster's default

service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  className: ""
  annotations: {}
  host: ""
  # A certificate for the host, and for that of ports.publicURL.
  tlsSecret: ""

networkPolicy:
  enabled: true
  # Who may connect beside the replicas, as NetworkPolicy peers. Empty is anyone.
  from: []
  # Whether the pods may reach public addresses. Each sandbox's own rules apply too.
  internet: true
  # With teams in config, the egress rule by which the pods reach Kubernetes' API for their
  # keys. Narrow it to what "kubectl get endpointslice kubernetes -n default" shows.
  apiServer:
    ports: [{ port: 443 }, { port: 6443 }, { port: 8443 }]
    to:
      - ipBlock: { cidr: 10.0.0.0/8 }
      - ipBlock: { cidr: 172.16.0.0/12 }
      - ipBlock: { cidr: 192.168.0.0/16 }
  # More egress rules, such as for a proxy, or for what network.private lists.
  egress: []

resources:
  requests: { cpu: "1", memory: 4Gi }
  limits: { memory: 4Gi }

# RollingUpdate or OnDelete. A restart ends the processes of a replica's sandboxes.
updateStrategy: RollingUpdate
clusterDomain: cluster.local

env: []
volumes: []
volumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
