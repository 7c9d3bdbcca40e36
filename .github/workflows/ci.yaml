name: CI
on:
  pull_request:
  push:
    branches: [main]
  workflow_call:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The script needs root on Debian. Its kubelet needs the machine's cgroups, and a /tmp that is not an overlay.
    container:
      image: buildpack-deps:bookworm
      options: --privileged --cgroupns host --init --volume /tmp
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with: {init-shell: none}
      - run: .github/prepare-container
      - run: .ci/run
