# The least that `appctl deploy` needs, for an app of ConfigMaps and Deployments.
# `watch` is optional: without it, appctl polls.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: appctl-deploy
rules:
  # The app's record and history, which are ConfigMaps.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, patch, delete]
  # Every other kind in the app. `delete` is only used to prune and to replace.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, create, patch, delete]
