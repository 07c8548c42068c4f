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
{{- else if (.Values.policy.spec).denyErrors }}
{{- fail "policy.spec.denyErrors needs webhook.validate" }}
{{- end }}
