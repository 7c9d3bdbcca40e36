# Its Secret is empty until it has run, and then holds the CA's key too, which the sidecar does not mount.
apiVersion: webhook-auth-proxy/v1
name: gatekeeper
match:
  - image: gatekeeper
  - flags: [--operation, --exempt-namespace]
bindArg: --host=127.0.0.1
certificate:
  directory: {flag: --cert-dir, default: /certs}
reservedPorts: [8888, 9090]
config:
  tls: {minVersion: "1.3"}
