# Like cert-manager it keeps only a CA in its Secret, whatever the Secret's name suggests.
apiVersion: webhook-auth-proxy/v1
name: approver-policy
match:
  - image: cert-manager-approver-policy
bindArg: --webhook-host=127.0.0.1
certificate:
  caSecret: {flag: --webhook-ca-secret-name, default: cert-manager-approver-policy-tls}
