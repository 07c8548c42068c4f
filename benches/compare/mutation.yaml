# The benchmark's one mutation, for the API server's built-in policy.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: built-in}
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    objectSelector:
      matchLabels: {contender: built-in}
    resourceRules:
      - {apiGroups: [storage.k8s.io], apiVersions: [v1], resources: [storageclasses], operations: [CREATE]}
  matchConditions:
    - {name: in-tree, expression: "object.provisioner == 'kubernetes.io/aws-ebs'"}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'add', path: '/provisioner', value: 'ebs.csi.aws.com'},
           JSONPatch{op: 'add', path: '/metadata/annotations/volumeguard.dev~1migrated-from', value: 'kubernetes.io/aws-ebs'}] +
          ('fsType' in object.parameters ? [
            JSONPatch{op: 'add', path: '/parameters/csi.storage.k8s.io~1fstype', value: object.parameters.fsType},
            JSONPatch{op: 'remove', path: '/parameters/fsType'}] : []) +
          (has(object.allowedTopologies) ? [] : [
            JSONPatch{op: 'add', path: '/allowedTopologies', value: [{'matchLabelExpressions': [
              {'key': dyn('topology.kubernetes.io/zone'), 'values': dyn(['us-east-1a', 'us-east-1b', 'us-east-1c'])}]}]},
            JSONPatch{op: 'add', path: '/metadata/annotations/volumeguard.dev~1managed-topology',
              value: '{"key":"topology.kubernetes.io/zone","zones":["us-east-1a","us-east-1b","us-east-1c"]}'}])
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: built-in}
spec: {policyName: built-in}
