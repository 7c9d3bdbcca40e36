# Revision tags add webhook configurations after the install, so the routes list none.
apiVersion: webhook-auth-proxy/v1
name: istiod
match:
  - image: pilot
  - flags: [--keepaliveMaxServerConnectionAge]
bindArg: --httpsAddr=127.0.0.1:{port}
certificate:
  unavailable: >-
    istiod makes its leaf in memory from the mesh's root key, which a sidecar must not hold.
    Give istiod a certificate in the Secret istiod-tls, as istio-csr does
carriesTraffic: true
routes:
  - {prefix: /inject, binding: mutating}
  # No failsOpen: the chart says Ignore, and istiod changes that to Fail once it runs.
  - {path: /validate, binding: validating}
  - {path: /ready, type: probe}
reservedPorts: [8080, 9876, 15010, 15012, 15014]
risks:
  - a revision tag's Service and a remote cluster need their origin and issuer in --config-patch
