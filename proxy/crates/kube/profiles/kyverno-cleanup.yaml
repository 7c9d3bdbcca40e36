# Like the admission controller, it writes its own webhook configurations and its own Secret.
apiVersion: webhook-auth-proxy/v1
name: kyverno-cleanup
match:
  - image: kyverno/cleanup-controller
  - flags: [--cleanupServerPort]
registersItself:
  port: {flag: --cleanupServerPort, default: "9443"}
  configuration: validating/kyverno-cleanup-validating-webhook-cfg
bindArg: --cleanupServerHost=127.0.0.1
bindArgSince: "1.16"
certificate:
  secret: {flag: --tlsSecretName}
routes:
  - {path: /validate, configurations: [validating/kyverno-cleanup-validating-webhook-cfg]}
  - {path: /verifyttl, configurations: [validating/kyverno-ttl-validating-webhook-cfg], failsOpen: true}
