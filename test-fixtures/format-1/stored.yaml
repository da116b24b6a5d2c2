# An app as format 1 stores it, after a delete that timed out. Every release has to open it, so it never changes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop.apps.k14s.io
  namespace: default
  labels:
    kapp.k14s.io/is-app: ""
  annotations:
    appctl/rules: '[{"apiVersion":"kapp.k14s.io/v1alpha1","diffMaskRules":[{"path":["data"],"resourceMatchers":[{"allMatcher":{}}]}],"kind":"Config"}]'
    appctl/state: '{"format":1,"spec":"4abb9f9a167062fad77d07fae2e0be49","madeByKapp":false,"inventory":[{"kinds":[{"Group":"","Kind":"ConfigMap"}],"namespaces":["default"]}],"operation":{"type":"delete","state":"failed","done":1,"total":2,"error":{"code":"timeout","message":"Timed out"}}}'
    kapp.k14s.io/app-changes-use-app-label: ""
    kapp.k14s.io/is-configmap-migrated: ""
data:
  spec: '{"labelKey":"kapp.k14s.io/app","labelValue":"1798880000000000001","lastChangeName":"shop-change-bcdfg","lastChange":{"startedAt":"2027-01-02T09:00:00Z","finishedAt":"2027-01-02T09:00:05Z","successful":false,"description":"delete","namespaces":["default"]},"usedGVs":[{"Group":"","Version":"v1"}],"usedGKs":[{"Group":"","Kind":"ConfigMap"}]}'
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: default
  labels:
    appctl/app: 5be479caf0c09a3b1ddc133b60da8dff
    kapp.k14s.io/app: "1798880000000000001"
    kapp.k14s.io/association: v1.a7684b7500d224284335cebede51a1b1
  annotations:
    kapp.k14s.io/identity: v1;default//ConfigMap/settings;v1
data:
  key: masked-by-the-remembered-rule
