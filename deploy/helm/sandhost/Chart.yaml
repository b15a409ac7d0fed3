apiVersion: v2
name: sandhost
description: A self-hosted sandbox server for AI agents, as replicas behind one Service.
type: application
version: 0.1.0
appVersion: "0.1.0"
# For the appArmorProfile field. The default security context needs 1.33.
kubeVersion: ">=1.30.0-0"
