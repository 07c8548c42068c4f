#!/usr/bin/env bash
# Prints a Secret with a self-signed serving certificate that is valid for 90 days. The key is not kept on disk.
#
#   certs/local-secret.sh NAMESPACE [NAME]    NAME is the Service's (default volumeguard)
set -euo pipefail

namespace=${1:?usage: certs/local-secret.sh NAMESPACE [NAME]} name=${2:-volumeguard}
key=$(openssl ecparam -name prime256v1 -genkey -noout)
certificate=$(openssl req -x509 -new -key <(echo "$key") -days 90 -subj /CN=volumeguard -config <(
  printf '[req]\ndistinguished_name=dn\nx509_extensions=v3\n[dn]\n[v3]\nsubjectAltName=DNS:%s\n' "$name.$namespace.svc"
))
cat <<END
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {name: $name-tls, namespace: $namespace}
data:
  tls.key: $(openssl base64 -A <<<"$key")
  tls.crt: $(openssl base64 -A <<<"$certificate")
  ca.crt: $(openssl base64 -A <<<"$certificate")
END
