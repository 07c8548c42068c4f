apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "volumeguard.clusterMetadata" . | nindent 2 }}
  {{- include "volumeguard.injectCA" . | indent 2 }}
webhooks:
  - reinvocationPolicy: IfNeeded
    {{- include "volumeguard.webhook" (dict "root" . "route" "mutate") | nindent 4 }}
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
