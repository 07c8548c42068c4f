# helm upgrade --install volumeguard charts/volumeguard -n volumeguard -f certs/cert-manager.yaml ...
certificates:
  mode: cert-manager
  certManager:
    # Leave this out to have the chart make a CA. The issuer must put its CA in the Secret's ca.crt.
    issuerRef:
      kind: ClusterIssuer
      name: internal-ca
