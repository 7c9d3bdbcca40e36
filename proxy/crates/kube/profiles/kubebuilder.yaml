# The scaffold has no flag for the webhook's host. Operators that added one are recognised by it.
apiVersion: webhook-auth-proxy/v1
name: kubebuilder
match:
  - flags: [--webhook-cert-path]
  - mountPath: /tmp/k8s-webhook-server/serving-certs
certificate:
  directory: {flag: --webhook-cert-path, default: /tmp/k8s-webhook-server/serving-certs}
reservedPorts: [8080, 8081, 8443]
