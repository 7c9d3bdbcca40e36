# yaml-language-server: $schema=../schema.json
# Protection today, on a cluster whose API server presents a client certificate.
apiVersion: webhook-auth-proxy/v1
mode: enforce
listen: pod:9443
tls: {certFile: /certs/tls.crt, keyFile: /certs/tls.key}
upstream: {url: "https://127.0.0.1:9443", verify: none}
origins: ["https://hook.demo.svc:443"]
routes:
  - {path: /validate, onRefusal: deny}
  - {path: /convert, type: conversion}
  - {path: /healthz, type: probe}
clientCertificates:
  caFile: /etc/clients/ca.crt
  names: [kube-apiserver]
