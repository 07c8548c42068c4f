# Stand-ins for the CRDs of Karpenter v1alpha5: the right names, and any fields.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: provisioners.karpenter.sh}
spec:
  group: karpenter.sh
  scope: Cluster
  names: {kind: Provisioner, plural: provisioners}
  versions:
    - name: v1alpha5
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: machines.karpenter.sh}
spec:
  group: karpenter.sh
  scope: Cluster
  names: {kind: Machine, plural: machines}
  versions:
    - name: v1alpha5
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: awsnodetemplates.karpenter.k8s.aws}
spec:
  group: karpenter.k8s.aws
  scope: Cluster
  names: {kind: AWSNodeTemplate, plural: awsnodetemplates}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
