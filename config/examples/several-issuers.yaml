# yaml-language-server: $schema=../schema.json
# One webhook for this cluster and for a control plane with an issuer of its own, which calls by URL.
apiVersion: webhook-auth-proxy/v1
mode: enforce
listen: ["0.0.0.0:8443", "[::]:8443"]
tls: {secret: hook-ca, issueFor: [hook.demo.svc, hooks.example.com]}
upstream: {url: "unix:/run/hook/hook.sock"}
origins: ["https://hook.demo.svc:443"]
routes:
  - prefix: /policy
    binding: validating
    subjects: ["system:serviceaccount:kube-system:webhook-auth"]
    configurations: [validating/demo]
  - path: /tenants
    issuers: ["https://kcp.example.com"]
    audiences: ["https://hooks.example.com/tenants"]
issuers:
  - cluster: true
  - issuer: https://kcp.example.com
    caFile: /etc/issuer/ca.crt
limits: {maxBodySize: 8Mi, maxKeyAge: 1h30m}
log: {format: json}
