//! Fits an injection to a service mesh.

use serde_json::Value;
use webhook_auth_proxy_config::{Config, Guard};

use super::{Notes, target::Target};
use crate::manifest::{Object, Pod};

/// What a pod's manifest says to one mesh.
struct Mesh {
    /// The labels and annotations that ask for its proxy, or decline it. The first that is set decides.
    on_pod: &'static [&'static str],
    on_namespace: &'static [&'static str],
    /// A chart may bring the proxy itself, as Linkerd's own does.
    container: &'static str,
    /// The annotation with the inbound ports that it leaves alone.
    skipped_ports: &'static str,
    /// Other annotations with inbound ports that it treats in a way of their own.
    special_ports: &'static [&'static str],
}

const MESHES: [Mesh; 4] = [
    Mesh {
        on_pod: &["sidecar.istio.io/inject"],
        on_namespace: &["istio-injection", "istio.io/rev"],
        container: "istio-proxy",
        skipped_ports: "traffic.sidecar.istio.io/excludeInboundPorts",
        special_ports: &["traffic.sidecar.istio.io/includeInboundPorts"],
    },
    Mesh {
        on_pod: &["linkerd.io/inject"],
        on_namespace: &["linkerd.io/inject"],
        container: "linkerd-proxy",
        skipped_ports: "config.linkerd.io/skip-inbound-ports",
        special_ports: &["config.linkerd.io/opaque-ports"],
    },
    Mesh {
        on_pod: &["kuma.io/sidecar-injection"],
        on_namespace: &["kuma.io/sidecar-injection"],
        container: "kuma-sidecar",
        skipped_ports: "traffic.kuma.io/exclude-inbound-ports",
        special_ports: &[],
    },
    Mesh {
        on_pod: &["consul.hashicorp.com/connect-inject"],
        on_namespace: &[],
        container: "consul-dataplane",
        skipped_ports: "consul.hashicorp.com/transparent-proxy-exclude-inbound-ports",
        special_ports: &[],
    },
];

impl Mesh {
    fn has_member(&self, pod: &Pod<'_>, namespace: &Value) -> bool {
        let choice = first_mark(self.on_pod, pod.labels, pod.annotations()).or_else(|| {
            first_mark(
                self.on_namespace,
                &namespace["labels"],
                &namespace["annotations"],
            )
        });
        choice.is_some_and(|choice| !["false", "disabled"].contains(&choice))
            || pod.containers().any(|one| one["name"] == self.container)
    }

    fn skips(&self, pod: &Pod<'_>, port: u16) -> bool {
        lists(pod.annotations()[self.skipped_ports].text(), port)
    }

    fn has_port_list(&self, annotation: &str) -> bool {
        self.skipped_ports == annotation || self.special_ports.contains(&annotation)
    }
}

fn first_mark<'a>(keys: &[&str], labels: &'a Value, annotations: &'a Value) -> Option<&'a str> {
    keys.iter()
        .find_map(|key| labels[key].as_str().or(annotations[key].as_str()))
}

/// Only the first NAT rule that matches counts, and the redirect's comes before any that iptables sets.
pub(super) fn report(target: &Target<'_>, objects: &[&Value], config: &Config, notes: &mut Notes) {
    let namespace = target.namespace_metadata(objects);
    let covers_the_port = |mesh: &Mesh| {
        mesh.has_member(&target.pod, namespace) && !mesh.skips(&target.pod, target.port)
    };
    if config.upstream.guarded_by == Some(Guard::Redirect) && MESHES.iter().any(covers_the_port) {
        notes.risk(format_args!(
            "its pods are in a service mesh, and the redirect takes port {} ahead of the mesh, whose policies and mTLS then do not cover it; --bind-arg or --close-bypass network-policy leaves the mesh in front",
            target.port
        ));
    }
}

/// Where calls now arrive on another port, what the mesh was told about the old one must hold for it.
pub(super) fn extend_port_lists(
    target: &Target<'_>,
    config: &Config,
    workload: &mut Value,
    notes: &mut Notes,
) {
    let annotations = workload.pointer_mut("/spec/template/metadata/annotations");
    let annotations = annotations.and_then(Value::as_object_mut);
    for (key, list) in annotations.into_iter().flatten() {
        let is_port_list = MESHES.iter().any(|mesh| mesh.has_port_list(key));
        if !is_port_list || !lists(list.text(), target.port) {
            continue;
        }
        for port in config.listen.iter().map(|listen| listen.port()) {
            if !lists(list.text(), port) {
                *list = format!("{},{port}", list.text().trim_end_matches([',', ' '])).into();
                notes.change(format_args!("{key} lists the sidecar's port {port} too"));
            }
        }
    }
}

/// For a list such as `25,8000-8100`.
fn lists(list: &str, port: u16) -> bool {
    list.split(',').any(|entry| {
        let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
        match (first.trim().parse::<u16>(), last.trim().parse()) {
            (Ok(first), Ok(last)) => (first..=last).contains(&port),
            _ => false,
        }
    })
}
