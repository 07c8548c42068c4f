apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"karpenter.sh/v1","kind":"NodePool","metadata":{"annotations":{"volumeguard.dev/allow-node-replacement":"true"},"name":"consented"},"spec":{"template":{"spec":{"nodeClassRef":{"group":"karpenter.k8s.aws","kind":"EC2NodeClass","name":"default"},"requirements":[]}}}}
    volumeguard.dev/allow-node-replacement: "true"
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
          f:volumeguard.dev/allow-node-replacement: {}
      f:spec:
        .: {}
        f:template:
          .: {}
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
  name: consented
  resourceVersion: "254"
  uid: 86048184-18fa-465a-a45d-79b3d8180e31
spec:
  template:
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: default
      requirements: []
      startupTaints:
      - effect: NoSchedule
        key: ebs.csi.aws.com/agent-not-ready
