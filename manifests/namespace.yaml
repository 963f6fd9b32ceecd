# The controller's own namespace. It holds the ledger, so keep other people's workloads out of it.
apiVersion: v1
kind: Namespace
metadata:
  name: reloader
  labels:
    pod-security.kubernetes.io/enforce: restricted
