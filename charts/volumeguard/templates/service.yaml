apiVersion: v1
kind: Service
metadata:
  {{- include "volumeguard.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "volumeguard.selectorLabels" . | nindent 4 }}
  ports:
    - name: webhook
      port: 9443
      targetPort: webhook
    - name: metrics
      port: 8080
      targetPort: metrics
