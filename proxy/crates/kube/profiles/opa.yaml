# One port serves admission and OPA's whole REST API. Only the hooks' own paths get routes.
apiVersion: webhook-auth-proxy/v1
name: opa
match:
  - image: opa
bindArg: --addr=127.0.0.1:{port}
certificate:
  certFile: {flag: --tls-cert-file}
  keyFile: {flag: --tls-private-key-file}
risks:
  - in `enforce`, other pods lose OPA's REST API on this port, since it has no route
