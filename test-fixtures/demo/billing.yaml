# Another team's app, which keeps its data in the shop's Namespace.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: invoices
  namespace: store
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: ""
  volumeName: invoices
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: invoices
spec:
  accessModes: [ReadWriteOnce]
  capacity:
    storage: 1Gi
  persistentVolumeReclaimPolicy: Delete
  csi:
    driver: disks.example.com
    volumeHandle: invoices
