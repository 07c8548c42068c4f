apiVersion: v2
name: volumeguard
description: Keeps pods with EBS volumes from staying Pending
type: application
version: 0.2.0
appVersion: "0.2.0"
# The suffix admits versions such as v1.30.4-eks-a737599.
kubeVersion: ">=1.30.0-0"
keywords: [ebs, storage, karpenter, cluster-autoscaler]
annotations:
  artifacthub.io/license: Apache-2.0
