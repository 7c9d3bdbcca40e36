# It listens on every address, and keeps its leaf in memory. Its Secret holds the CA, which its Role may watch.
apiVersion: webhook-auth-proxy/v1
name: cert-manager
match:
  - image: cert-manager-webhook
certificate:
  certFile: {flag: --tls-cert-file}
  keyFile: {flag: --tls-private-key-file}
  caSecret: {flag: --dynamic-serving-ca-secret-name}
reservedPorts: [6080, 9402]
