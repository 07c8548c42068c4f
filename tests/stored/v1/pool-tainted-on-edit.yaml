apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"karpenter.sh/v1","kind":"NodePool","metadata":{"annotations":{},"name":"edited"},"spec":{"template":{"metadata":{"labels":{"team":"a"}},"spec":{"nodeClassRef":{"group":"karpenter.k8s.aws","kind":"EC2NodeClass","name":"default"},"requirements":[]}}}}
    volumeguard.dev/injected-taints: ebs.csi.aws.com/agent-not-ready:NoSchedule
  creationTimestamp: "2026-12-25T09:47:29Z"
  generation: 2
  managedFields:
  - apiVersion: karpenter.sh/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:kubectl.kubernetes.io/last-applied-configuration: {}
      f:spec:
        .: {}
        f:template:
          .: {}
          f:metadata:
            .: {}
            f:labels:
              .: {}
              f:team: {}
          f:spec:
            .: {}
            f:nodeClassRef:
              .: {}
              f:group: {}
              f:kind: {}
              f:name: {}
            f:requirements: {}
    manager: kubectl-client-side-apply
    operation: Update
    time: "2026-12-25T09:47:31Z"
  name: edited
  resourceVersion: "253"
  uid: f980ccd9-e4d4-4c78-8553-f9c2f6e82856
spec:
  template:
    metadata:
      labels:
        team: a
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: default
      requirements: []
      startupTaints:
      - effect: NoSchedule
        key: ebs.csi.aws.com/agent-not-ready
