apiVersion: v1
kind: Namespace
metadata:
  name: usagebus
  labels:
    # No stricter level admits the publisher's hostPID and hostPath.
    pod-security.kubernetes.io/enforce: privileged
