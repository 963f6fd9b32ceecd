# The default port of each listener. Only the leader listens, and it gives itself the second label.
apiVersion: v1
kind: Service
metadata:
  name: reloader-notifications
  namespace: reloader
  labels:
    app.kubernetes.io/name: reloader
spec:
  selector:
    app.kubernetes.io/name: reloader
    reloader/notifications: listening
  ports:
    - name: socket
      port: 8000
    - name: event-grid
      port: 8080
    - name: webhook
      port: 8090
