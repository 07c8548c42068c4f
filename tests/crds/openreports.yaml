# Stand-ins for the CRDs of OpenReports: the right names, and any fields.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterreports.openreports.io}
spec:
  group: openreports.io
  scope: Cluster
  names: {kind: ClusterReport, plural: clusterreports}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
