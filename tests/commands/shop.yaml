# A small application, with one workload for each way of opting in.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  annotations:
    reloader.stakater.com/match: "true"
data:
  greeting: hello
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: muted
  annotations:
    reloader.stakater.com/ignore: "true"
---
apiVersion: v1
kind: Secret
metadata:
  name: db
stringData:
  password: hunter2
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    reloader.stakater.com/auto: "true"
    meta.helm.sh/release-name: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: shop:1
          envFrom:
            - configMapRef: {name: settings}
            - configMapRef: {name: muted}
            - secretRef: {name: db}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: queue
  annotations:
    reloader.stakater.com/search: "true"
    reloader/hold: "true"
spec:
  replicas: 2
  selector:
    matchLabels: {app: queue}
  template:
    metadata:
      labels: {app: queue}
    spec:
      containers:
        - name: app
          image: shop:1
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: db}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  annotations:
    secret.reloader.stakater.com/reload: "d.*"
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: app
              image: shop:1
