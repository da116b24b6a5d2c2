apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  greeting: Welcome to the shop
  currency: EUR
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: winter-sale
data:
  discount: 20%
---
apiVersion: v1
kind: Secret
metadata:
  name: database
stringData:
  password: first-sample-password
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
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
          image: example.com/shop:1.0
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
spec:
  selector:
    app: web
  ports:
    - port: 80
