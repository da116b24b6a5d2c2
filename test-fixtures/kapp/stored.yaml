# The record, history and members that kapp (March 2024) stored for `kapp deploy -a shop -f v1.yaml` on
# Kubernetes 1.34, less the fields that the server assigns.
---
apiVersion: v1
data:
  spec: '{"labelKey":"kapp.k14s.io/app","labelValue":"1798879129819402090","lastChangeName":"shop-change-cdw8m","lastChange":{"startedAt":"2027-01-02T08:38:49.851596833Z","finishedAt":"2027-01-02T08:38:50.920795178Z","successful":true,"description":"update: Op: 6 create, 0 delete, 0 update, 0 noop, 0 exists / Wait to: 6 reconcile, 0 delete, 0 noop","namespaces":["(cluster)","default"]},"usedGVs":[{"Group":"apps","Version":"v1"},{"Group":"rbac.authorization.k8s.io","Version":"v1"},{"Group":"","Version":"v1"}],"usedGKs":[{"Group":"","Kind":"ConfigMap"},{"Group":"","Kind":"Secret"},{"Group":"","Kind":"Service"},{"Group":"apps","Kind":"Deployment"},{"Group":"rbac.authorization.k8s.io","Kind":"ClusterRole"}]}'
kind: ConfigMap
metadata:
  annotations:
    kapp.k14s.io/app-changes-use-app-label: ''
  labels:
    kapp.k14s.io/is-app: ''
  name: shop
  namespace: default
---
apiVersion: v1
data:
  spec: '{"startedAt":"2027-01-02T08:38:49.851596833Z","finishedAt":"2027-01-02T08:38:50.920795178Z","successful":true,"description":"update: Op: 6 create, 0 delete, 0 update, 0 noop, 0 exists / Wait to: 6 reconcile, 0 delete, 0 noop","namespaces":["(cluster)","default"]}'
kind: ConfigMap
metadata:
  generateName: shop-change-
  labels:
    kapp.k14s.io/app-change-app: shop
    kapp.k14s.io/app-change-app-label: '1798879129819402090'
    kapp.k14s.io/is-app-change: ''
  name: shop-change-cdw8m
  namespace: default
---
apiVersion: v1
data:
  note: stays
  spare: goes in v2
kind: ConfigMap
metadata:
  annotations:
    kapp.k14s.io/delete-strategy: orphan
    kapp.k14s.io/identity: v1;default//ConfigMap/keepsake;v1
    kapp.k14s.io/original: '{"apiVersion":"v1","data":{"note":"stays","spare":"goes in v2"},"kind":"ConfigMap","metadata":{"annotations":{"kapp.k14s.io/delete-strategy":"orphan"},"labels":{"kapp.k14s.io/app":"1798879129819402090","kapp.k14s.io/association":"v1.ab7bfc175a2ebea622a431c325616f20"},"name":"keepsake","namespace":"default"}}'
    kapp.k14s.io/original-diff-md5: 58e0494c51d30eb3494f7c9198986bb9
  labels:
    kapp.k14s.io/app: '1798879129819402090'
    kapp.k14s.io/association: v1.ab7bfc175a2ebea622a431c325616f20
  name: keepsake
  namespace: default
---
apiVersion: v1
data:
  colour: blue
  size: small
kind: ConfigMap
metadata:
  annotations:
    kapp.k14s.io/identity: v1;default//ConfigMap/settings-ver-1;v1
    kapp.k14s.io/original: '{"apiVersion":"v1","data":{"colour":"blue","size":"small"},"kind":"ConfigMap","metadata":{"annotations":{"kapp.k14s.io/versioned":""},"labels":{"kapp.k14s.io/app":"1798879129819402090","kapp.k14s.io/association":"v1.a7684b7500d224284335cebede51a1b1"},"name":"settings-ver-1","namespace":"default"}}'
    kapp.k14s.io/original-diff-md5: 58e0494c51d30eb3494f7c9198986bb9
    kapp.k14s.io/versioned: ''
  labels:
    kapp.k14s.io/app: '1798879129819402090'
    kapp.k14s.io/association: v1.a7684b7500d224284335cebede51a1b1
  name: settings-ver-1
  namespace: default
---
apiVersion: v1
data:
  password: ZXhhbXBsZS1vbmU=
kind: Secret
metadata:
  annotations:
    kapp.k14s.io/identity: v1;default//Secret/login;v1
    kapp.k14s.io/original: '{"apiVersion":"v1","kind":"Secret","metadata":{"labels":{"kapp.k14s.io/app":"1798879129819402090","kapp.k14s.io/association":"v1.3f884bbd8e814248163e533a0e0420ab"},"name":"login","namespace":"default"},"stringData":{"password":"example-one"}}'
    kapp.k14s.io/original-diff-md5: 397155d57b778f538ed78d6c8db4474b
  labels:
    kapp.k14s.io/app: '1798879129819402090'
    kapp.k14s.io/association: v1.3f884bbd8e814248163e533a0e0420ab
  name: login
  namespace: default
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    kapp.k14s.io/identity: v1;default//Service/web;v1
    kapp.k14s.io/original: '{"apiVersion":"v1","kind":"Service","metadata":{"labels":{"kapp.k14s.io/app":"1798879129819402090","kapp.k14s.io/association":"v1.64285837a80e1b8780067270bde70a46"},"name":"web","namespace":"default"},"spec":{"ports":[{"port":80}],"selector":{"kapp.k14s.io/app":"1798879129819402090","run":"web"}}}'
    kapp.k14s.io/original-diff-md5: e3dc176223546bce99baeafc3af92a52
  labels:
    kapp.k14s.io/app: '1798879129819402090'
    kapp.k14s.io/association: v1.64285837a80e1b8780067270bde70a46
  name: web
  namespace: default
spec:
  internalTrafficPolicy: Cluster
  ports:
  - port: 80
    protocol: TCP
    targetPort: 80
  selector:
    kapp.k14s.io/app: '1798879129819402090'
    run: web
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    kapp.k14s.io/identity: v1;default/apps/Deployment/web;apps/v1
    kapp.k14s.io/original: '{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"labels":{"kapp.k14s.io/app":"1798879129819402090","kapp.k14s.io/association":"v1.463660649333a88e3448cc0c41f8ae01"},"name":"web","namespace":"default"},"spec":{"selector":{"matchLabels":{"kapp.k14s.io/app":"1798879129819402090","run":"web"}},"template":{"metadata":{"labels":{"kapp.k14s.io/app":"1798879129819402090","kapp.k14s.io/association":"v1.463660649333a88e3448cc0c41f8ae01","run":"web"}},"spec":{"containers":[{"envFrom":[{"configMapRef":{"name":"settings-ver-1"}}],"image":"example/web:1","name":"main"}]}}}}'
    kapp.k14s.io/original-diff-md5: a455e82204078eb7124358f46ba2022b
  labels:
    kapp.k14s.io/app: '1798879129819402090'
    kapp.k14s.io/association: v1.463660649333a88e3448cc0c41f8ae01
  name: web
  namespace: default
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      kapp.k14s.io/app: '1798879129819402090'
      run: web
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        kapp.k14s.io/app: '1798879129819402090'
        kapp.k14s.io/association: v1.463660649333a88e3448cc0c41f8ae01
        run: web
    spec:
      containers:
      - envFrom:
        - configMapRef:
            name: settings-ver-1
        image: example/web:1
        imagePullPolicy: IfNotPresent
        name: main
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      securityContext: {}
      terminationGracePeriodSeconds: 30
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    kapp.k14s.io/identity: v1;/rbac.authorization.k8s.io/ClusterRole/shop-reader;rbac.authorization.k8s.io/v1
    kapp.k14s.io/original: '{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole","metadata":{"labels":{"kapp.k14s.io/app":"1798879129819402090","kapp.k14s.io/association":"v1.9b58c1954775c9b4505e6edc9c2f129e"},"name":"shop-reader"},"rules":[]}'
    kapp.k14s.io/original-diff-md5: e210ce03ae51e2d69ff05c4996b588e3
  labels:
    kapp.k14s.io/app: '1798879129819402090'
    kapp.k14s.io/association: v1.9b58c1954775c9b4505e6edc9c2f129e
  name: shop-reader
rules: []
