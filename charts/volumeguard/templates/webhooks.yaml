apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "volumeguard.clusterMetadata" . | nindent 2 }}
  {{- include "volumeguard.injectCA" . | indent 2 }}
webhooks:
  - reinvocationPolicy: IfNeeded
    {{- include "volumeguard.webhook" (dict "root" . "route" "mutate") | nindent 4 }}
  {{- /* After an upgrade with --reuse-values, the value may be unset. */}}
  {{- if ne (toString .Values.webhook.nodeClaims) "false" }}
  # Every node launch waits for this one, so it is called once, for a second at most.
  - name: nodeclaims.volumeguard.dev
    timeoutSeconds: 1
    reinvocationPolicy: Never
    {{- include "volumeguard.webhookClient" (dict "root" . "route" "mutate") | nindent 4 }}
    rules:
      - apiGroups: [karpenter.sh]
        apiVersions: [v1, v1beta1]
        resources: [nodeclaims]
        operations: [CREATE]
  {{- end }}
{{- if .Values.webhook.validate }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "volumeguard.clusterMetadata" . | nindent 2 }}
  {{- include "volumeguard.injectCA" . | indent 2 }}
webhooks:
  - {{ include "volumeguard.webhook" (dict "root" . "route" "validate") | indent 4 | trim }}
  # The check for stranded volumes. The webhook above makes it for the update of a pool.
  - name: node-groups.volumeguard.dev
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "volumeguard.webhookClient" (dict "root" . "route" "validate") | nindent 4 }}
    rules:
      {{- include "volumeguard.poolRules" "[DELETE]" | nindent 6 }}
      - apiGroups: [karpenter.k8s.aws]
        apiVersions: [v1, v1beta1, v1alpha1]
        resources: [ec2nodeclasses, awsnodetemplates]
        operations: [UPDATE, DELETE]
      - apiGroups: [eks.amazonaws.com]
        apiVersions: [v1]
        resources: [nodeclasses]
        operations: [UPDATE, DELETE]
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: [v1, v1beta2, v1beta1]
        resources: [machinedeployments, machinepools]
        operations: [UPDATE, DELETE]
    matchConditions:
      - name: not-yet-deleted
        expression: "!has(oldObject.metadata.deletionTimestamp)"
      - name: changes-the-group
        expression: >-
          request.operation == 'DELETE' || object.?spec != oldObject.?spec ||
          (request.resource.group == 'cluster.x-k8s.io' && object.metadata.?annotations != oldObject.metadata.?annotations)
  - name: workloads.volumeguard.dev
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "volumeguard.webhookClient" (dict "root" . "route" "validate") | nindent 4 }}
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [statefulsets, deployments]
        operations: [CREATE, UPDATE]
    matchConditions:
      - name: has-claims
        expression: >-
          size(object.spec.?volumeClaimTemplates.orValue([])) > 0 ||
          object.spec.template.spec.?volumes.orValue([]).exists(volume, has(volume.persistentVolumeClaim))
      - name: changes-what-its-pods-need
        expression: >-
          request.operation == 'CREATE' ||
          {{- include "volumeguard.needsOfPods" "object" | nindent 10 }} !=
          {{- include "volumeguard.needsOfPods" "oldObject" | nindent 10 }}
  - name: driver.volumeguard.dev
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "volumeguard.webhookClient" (dict "root" . "route" "validate") | nindent 4 }}
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [daemonsets, deployments]
        operations: [UPDATE, DELETE]
    matchConditions:
      - name: runs-the-driver
        expression: >-
          !has(oldObject.metadata.deletionTimestamp) &&
          oldObject.spec.template.spec.containers.exists(container,
            container.name == 'ebs-plugin' || container.?image.orValue('').contains('aws-ebs-csi-driver'))
      - name: changes-where-it-runs
        expression: >-
          request.operation == 'DELETE' ||
          (object.spec.?replicas.orValue(1) == 0 && oldObject.spec.?replicas.orValue(1) > 0) ||
          {{- include "volumeguard.placement" "object" | nindent 10 }} !=
          {{- include "volumeguard.placement" "oldObject" | nindent 10 }}
{{- else if (.Values.policy.spec).denyErrors }}
{{- fail "policy.spec.denyErrors needs webhook.validate" }}
{{- else if eq (toString (.Values.policy.spec).strandingChanges) "Deny" }}
{{- fail "policy.spec.strandingChanges: Deny needs webhook.validate" }}
{{- end }}
