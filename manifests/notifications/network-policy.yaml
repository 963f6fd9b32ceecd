# Whoever reaches a listener without authentication can restart workloads, so only labelled namespaces may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reloader-notifications
  namespace: reloader
  labels:
    app.kubernetes.io/name: reloader
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: reloader
  policyTypes: [Ingress]
  ingress:
    # Metrics and probes stay as open as they were.
    - ports:
        - port: 9090
    - from:
        - namespaceSelector:
            matchLabels:
              reloader/notifications-sender: "true"
      ports:
        - port: 8000
        - port: 8080
        - port: 8090
