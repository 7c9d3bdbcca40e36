# Helm 4 runs post-renderers only as plugins. This one runs the webhook-auth-proxy that is on PATH.
apiVersion: v1
type: postrenderer/v1
name: webhook-auth-proxy
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: webhook-auth-proxy
      args: [inject]
