# The least that `appctl delete` needs, for an app of ConfigMaps and Deployments.
# `watch` is optional: without it, appctl polls. With `list` on ReplicaSets and Pods, they are
# shown and awaited too; without it, appctl says that it did not search them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: appctl-delete
rules:
  # The app's record and history, which are ConfigMaps.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, patch, delete]
  # Every other kind in the app. `patch` is only used to release what is kept.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, patch, delete]
