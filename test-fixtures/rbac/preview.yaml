# The least that `appctl diff` and `--diff-run` need, for an app of ConfigMaps and Deployments.
# Without `create` and `patch` the server refuses dry runs, so changes are compared locally.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: appctl-preview
rules:
  # The app's record, which is a ConfigMap.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
  # Every other kind in the app.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list]
