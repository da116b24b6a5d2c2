# Restore with: appctl deploy -a NAME -f FILE
# Holds Secret values. The contents of volumes are not in it.
---
apiVersion: v1
data:
  password: ZXhhbXBsZQ==
kind: Secret
metadata:
  name: login
  namespace: default
type: Opaque
---
apiVersion: v1
data:
  colour: blue
kind: ConfigMap
metadata:
  name: settings-ver-1
  namespace: default
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: default
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: web
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - envFrom:
        - configMapRef:
            name: settings-ver-1
        image: example/app:1
        imagePullPolicy: IfNotPresent
        name: main
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
