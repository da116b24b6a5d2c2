# The app that backup.yaml is a backup of.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  annotations: {kapp.k14s.io/versioned: ""}
data: {colour: blue}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: example}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: main, image: example/app:1, envFrom: [{configMapRef: {name: settings}}]}
