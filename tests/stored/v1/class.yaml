allowedTopologies:
- matchLabelExpressions:
  - key: topology.kubernetes.io/zone
    values:
    - us-east-1a
    - us-east-1b
    - us-east-1c
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"storage.k8s.io/v1","kind":"StorageClass","metadata":{"annotations":{},"name":"standard"},"parameters":{"fsType":"xfs","iopsPerGB":"10","type":"io1"},"provisioner":"kubernetes.io/aws-ebs","volumeBindingMode":"Immediate"}
    volumeguard.dev/binding-mode: Immediate
    volumeguard.dev/managed-topology: '{"key":"topology.kubernetes.io/zone","zones":["us-east-1a","us-east-1b","us-east-1c"],"missingSince":{"us-east-1b":"2026-12-25T09:47:32Z"}}'
    volumeguard.dev/migrated-from: kubernetes.io/aws-ebs
  creationTimestamp: "2026-12-25T09:47:31Z"
  managedFields:
  - apiVersion: storage.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:kubectl.kubernetes.io/last-applied-configuration: {}
      f:parameters:
        .: {}
        f:fsType: {}
        f:iopsPerGB: {}
        f:type: {}
      f:provisioner: {}
      f:reclaimPolicy: {}
      f:volumeBindingMode: {}
    manager: kubectl-client-side-apply
    operation: Update
    time: "2026-12-25T09:47:31Z"
  - apiVersion: storage.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:volumeguard.dev/managed-topology: {}
    manager: volumeguard
    operation: Update
    time: "2026-12-25T09:47:31Z"
  name: standard
  resourceVersion: "260"
  uid: f512b41e-0c52-40ee-8c1d-037f82983d9d
parameters:
  allowAutoIOPSPerGBIncrease: "true"
  csi.storage.k8s.io/fstype: xfs
  iopsPerGB: "10"
  type: io1
provisioner: ebs.csi.aws.com
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
