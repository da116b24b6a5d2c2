apiVersion: v1
kind: Namespace
metadata:
  name: store
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: store
data:
  greeting: Welcome to the new shop
  currency: EUR
---
apiVersion: v1
kind: Secret
metadata:
  name: database
  namespace: store
stringData:
  password: second-sample-password
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: store
spec:
  replicas: 2
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: web
          image: example.com/shop:1.1
          envFrom:
            - configMapRef:
                name: settings
            - secretRef:
                name: database
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: store
spec:
  selector:
    app: web
  ports:
    - port: 80
