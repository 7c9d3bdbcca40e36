# yaml-language-server: $schema=../schema.json
# A webhook on plain HTTP, called through the Service hook.demo with this cluster's tokens.
apiVersion: webhook-auth-proxy/v1
mode: observe
listen: :8443
tls: {certFile: /certs/tls.crt, keyFile: /certs/tls.key}
upstream: {url: "http://127.0.0.1:8080"}
origins: ["https://hook.demo.svc:443"]
routes:
  - path: /validate
