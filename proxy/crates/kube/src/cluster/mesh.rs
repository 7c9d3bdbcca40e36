//! What a pod's manifest says to a service mesh.

use serde_json::Value;

use super::pod::Pod;
use crate::manifest::Object;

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
        let choice = first_mark(self.on_pod, pod.labels, pod.annotations).or_else(|| {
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
        lists(pod.annotations[self.skipped_ports].text(), port)
    }

    fn has_port_list(&self, annotation: &str) -> bool {
        self.skipped_ports == annotation || self.special_ports.contains(&annotation)
    }
}

fn first_mark<'a>(keys: &[&str], labels: &'a Value, annotations: &'a Value) -> Option<&'a str> {
    keys.iter()
        .find_map(|key| labels[key].as_str().or(annotations[key].as_str()))
}

/// Whether a mesh's proxy is meant to get the calls to this port. `namespace` is the `metadata` of the pod's.
pub(crate) fn is_meshed(pod: &Pod<'_>, namespace: &Value, port: u16) -> bool {
    MESHES
        .iter()
        .any(|mesh| mesh.has_member(pod, namespace) && !mesh.skips(pod, port))
}

/// The annotations that tell a mesh something about port `from`, and not about `to`.
pub(crate) fn port_lists_without<'a>(pod: &Pod<'a>, from: u16, to: u16) -> Vec<&'a String> {
    let annotations = pod.annotations.as_object().into_iter().flatten();
    let of_meshes =
        annotations.filter(|(key, _)| MESHES.iter().any(|mesh| mesh.has_port_list(key)));
    of_meshes
        .filter(|(_, list)| lists(list.text(), from) && !lists(list.text(), to))
        .map(|(key, _)| key)
        .collect()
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
