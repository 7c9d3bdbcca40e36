# The pod also carries the cluster's ingress traffic, which the sidecar must never make unready.
apiVersion: webhook-auth-proxy/v1
name: ingress-nginx
match:
  - flags: [--validating-webhook, --validating-webhook-certificate]
bindArg: --validating-webhook=127.0.0.1:{port}
certificate:
  certFile: {flag: --validating-webhook-certificate}
  keyFile: {flag: --validating-webhook-key}
carriesTraffic: true
reservedPorts: [80, 442, 443, 8181, 10245, 10246, 10247, 10254]
risks:
  - nginx shares the pod's loopback, so an Ingress whose backend resolves to 127.0.0.1 can still reach the webhook
