# An example: make one for each tenant. Deleting it deletes the pod and its files.
# Set no env here, or the claim gets no pod from the pool.
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxClaim
metadata:
  name: tenant-a
spec:
  warmPoolRef:
    name: sandhost
