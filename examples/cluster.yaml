# What an EKS cluster would have already: the EBS driver, a Karpenter node class with subnets in two zones,
# and one node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ebs-csi-node
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: ebs-csi-node}
  template:
    metadata:
      labels: {app: ebs-csi-node}
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      containers:
        - name: ebs-plugin
          image: registry.example/aws-ebs-csi-driver:v1.64.0
          env:
            - name: CSI_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: node
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {cluster: demo}
  securityGroupSelectorTerms:
    - tags: {cluster: demo}
status:
  subnets:
    - {id: subnet-a, zone: us-east-1a, zoneID: use1-az1}
    - {id: subnet-b, zone: us-east-1b, zoneID: use1-az2}
---
apiVersion: v1
kind: Node
metadata:
  name: system-1
  labels:
    eks.amazonaws.com/nodegroup: system
    kubernetes.io/hostname: system-1
    kubernetes.io/os: linux
    topology.ebs.csi.aws.com/zone: us-east-1a
    topology.kubernetes.io/zone: us-east-1a
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata:
  name: system-1
spec:
  drivers:
    - name: ebs.csi.aws.com
      nodeID: i-0a1b2c3d4e5f60718
      topologyKeys: [topology.ebs.csi.aws.com/zone, topology.kubernetes.io/zone]
      allocatable: {count: 25}
