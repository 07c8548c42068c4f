{{- if .Values.networkPolicy.enabled }}
# Egress is left open: the addresses of the API server, STS and the AWS APIs differ in every cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "volumeguard.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "volumeguard.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $name := list "webhook" "metrics" }}
    - ports:
        - port: {{ (get $.Values $name).port }}
      {{- with get $.Values.networkPolicy (printf "%sFrom" $name) }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
