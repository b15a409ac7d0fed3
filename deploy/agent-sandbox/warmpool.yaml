# Servers that have started already, and wait for a claim.
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxWarmPool
metadata:
  name: sandhost
spec:
  replicas: 2
  sandboxTemplateRef:
    name: sandhost
  # A change to the template replaces the pods that wait. Claimed ones stay as they are.
  updateStrategy:
    type: Recreate
