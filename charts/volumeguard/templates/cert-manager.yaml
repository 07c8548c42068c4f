{{- if eq .Values.certificates.mode "cert-manager" }}
{{- $name := include "volumeguard.fullname" . }}
{{- $issuer := .Values.certificates.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "name" (printf "%s-ca" $name) }}
{{- /* A long-lived CA signs the serving certificate, so that a renewal needs no new caBundle. */}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-root
  namespace: {{ .Release.Namespace | quote }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
spec:
  isCA: true
  commonName: volumeguard CA
  duration: 87600h
  secretName: {{ $name }}-ca
  issuerRef:
    name: {{ $name }}-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-ca
  namespace: {{ .Release.Namespace | quote }}
spec:
  ca:
    secretName: {{ $name }}-ca
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "volumeguard.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "volumeguard.secretName" . }}
  dnsNames:
    - {{ $name }}.{{ .Release.Namespace }}.svc
  issuerRef:
    {{- toYaml $issuer | nindent 4 }}
{{- end }}
