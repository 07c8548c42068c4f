{{- if .Values.policy.create }}
apiVersion: volumeguard.dev/v1alpha1
kind: VolumePolicy
metadata:
  name: default
  labels:
    {{- include "volumeguard.labels" . | nindent 4 }}
spec:
  {{- toYaml (.Values.policy.spec | default dict) | nindent 2 }}
{{- end }}
