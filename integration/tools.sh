# shellcheck shell=bash
# Installs pinned tools into a cache and puts them on PATH. Sourced by the project's scripts.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/webhook-auth-proxy
mkdir -p "$TOOLS"

fail() {
  echo "error: $*" >&2
  exit 1
}

need() {
  command -v "$1" >/dev/null || fail "$1 is not installed. $2"
}

# A directory for exactly these pins, so that changing one installs afresh.
prefix_for() {
  echo "$TOOLS/$1-$(echo "${*:2}" | cksum | cut -d' ' -f1)"
}

# conda PACKAGE=VERSION...
conda() {
  local prefix
  prefix=$(prefix_for conda "$@")
  if [ ! -e "$prefix/.installed" ]; then
    need micromamba "It installs $* from conda-forge."
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
    touch "$prefix/.installed"
  fi
  PATH=$prefix/bin:$PATH
}

apt_update() {
  need apt-get "These tests take some tools from Debian's packages."
  [ -n "${APT_IS_UPDATED:-}" ] || [ "$(id -u)" != 0 ] || apt-get update -qq >&2
  APT_IS_UPDATED=1
}

# debian PACKAGE...
debian() {
  local package missing=()
  for package in "$@"; do
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} != 0 ] || return 0
  [ "$(id -u)" = 0 ] || fail "install these first: ${missing[*]}"
  apt_update
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}

# The oldest Rust that the crates say they build with.
rust_version() {
  sed -n 's/^rust-version = "\(.*\)"$/\1/p' "$ROOT/Cargo.toml"
}

has_declared_rust() {
  [[ $(rustc --version) == "rustc $(rust_version)."* ]] && cargo clippy --version && cargo fmt --version
}

# Exactly that version, even where the machine has a newer one, so that the declaration is what gets tested.
use_declared_rust() {
  has_declared_rust || conda "rust=$(rust_version)"
  has_declared_rust >/dev/null || fail "Cargo.toml declares Rust $(rust_version), but this is $(rustc --version)."
}

use_linters() {
  conda cargo-deny=0.19.0 shellcheck=0.11.0 actionlint=1.7.12
}

use_kubernetes() {
  conda kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 opa=1.17.0 kubernetes-helm=4.2.0 kustomize=5.8.1
  PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH
}

use_helm3() {
  HELM3=$(conda kubernetes-helm=3.15.1 && command -v helm)
  export HELM3
}

use_python() {
  local requirements=$ROOT/integration/python/requirements.txt prefix
  prefix=$(prefix_for python "$(cat "$requirements")")
  if [ ! -e "$prefix/.installed" ]; then
    need python3 "Version 3.10 or later runs the kopf webhook."
    python3 -m venv --clear "$prefix"
    "$prefix/bin/pip" install --quiet --requirement "$requirements" >&2
    touch "$prefix/.installed"
  fi
  PATH=$prefix/bin:$PATH
}

# use_go_programs MODULE
use_go_programs() {
  command -v go >/dev/null || conda go=1.26
  # Kubernetes 1.38's libraries need this version, which `go` fetches by itself.
  export CGO_ENABLED=0 GOTOOLCHAIN=go1.27.3
  (cd "$ROOT/$1" && go build -o "$TOOLS/go/" ./...)
  PATH=$TOOLS/go:$PATH
}

use_node() {
  command -v node >/dev/null || conda nodejs=20
}

# Unpacked, not installed: the package would also start a Prometheus server.
use_promtool() {
  if [ ! -x "$TOOLS/prometheus/usr/bin/promtool" ]; then
    apt_update
    (cd "$TOOLS" && apt-get download -qq prometheus && dpkg -x prometheus_*.deb prometheus && rm prometheus_*.deb)
  fi
  PATH=$TOOLS/prometheus/usr/bin:$PATH
}

# Builds the slim binary as docker/Dockerfile does, and prints its path.
build_static_sidecar() {
  local target
  target=$(rustc --print host-tuple)
  RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --target "$target" --package webhook-auth-proxy-pod
  echo "${CARGO_TARGET_DIR:-$ROOT/target}/$target/release/webhook-auth-sidecar"
}

# That binary, unless WEBHOOK_AUTH_SIDECAR or WEBHOOK_AUTH_PROXY names one already.
use_static_sidecar() {
  WEBHOOK_AUTH_SIDECAR=${WEBHOOK_AUTH_SIDECAR:-${WEBHOOK_AUTH_PROXY:-$(build_static_sidecar)}}
  export WEBHOOK_AUTH_SIDECAR
}
