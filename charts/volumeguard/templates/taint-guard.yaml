{{- if .Values.taintGuard.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "volumeguard.clusterMetadata" . | nindent 2 }}
  {{- if .Values.taintGuard.keep }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
spec:
  # A pool that the expressions cannot read must not be locked.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      {{- include "volumeguard.poolRules" "[UPDATE]" | nindent 6 }}
  matchConditions:
    - name: has-injected-taints
      expression: oldObject.metadata.?annotations[?'volumeguard.dev/injected-taints'].hasValue()
    - name: not-released
      expression: >-
        object.metadata.?labels[?'volumeguard.dev/ignore'].orValue('') != 'true' ||
        object.metadata.?annotations[?'volumeguard.dev/allow-node-replacement'].orValue('') != 'true'
  variables:
    - name: before
      expression: "has(dyn(oldObject.spec).template) ? dyn(oldObject.spec).template.spec : dyn(oldObject.spec)"
    - name: after
      expression: "has(dyn(object.spec).template) ? dyn(object.spec).template.spec : dyn(object.spec)"
    - name: dropped
      expression: >-
        variables.before.?startupTaints.orValue([]).filter(taint,
          (taint.key + ':' + taint.effect) in oldObject.metadata.annotations['volumeguard.dev/injected-taints'].split(',') &&
          !variables.after.?startupTaints.orValue([]).exists(kept, kept.key == taint.key) &&
          !variables.after.?taints.orValue([]).exists(kept, kept.key == taint.key))
  validations:
    - expression: size(variables.dropped) == 0
      reason: Forbidden
      messageExpression: >-
        'this update drops the startup taint ' + string(variables.dropped[0].key) + ':' + string(variables.dropped[0].effect) +
        ', which volumeguard added, so Karpenter would replace every node of the pool. Add the taint to startupTaints' +
        ' in your manifest (volumeguard fix -f FILE --write does that), or apply again once volumeguard is running.' +
        ' To drop it on purpose, give the pool the label volumeguard.dev/ignore=true and the annotation' +
        ' volumeguard.dev/allow-node-replacement=true.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "volumeguard.clusterMetadata" . | nindent 2 }}
  {{- if .Values.taintGuard.keep }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
spec:
  policyName: {{ include "volumeguard.fullname" . }}
  validationActions: [Deny]
{{- end }}
