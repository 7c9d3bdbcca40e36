//! Fits an injection to a service mesh.

use serde_json::Value;
use webhook_auth_proxy_config::Config;

use super::{Notes, target::Target};
use crate::manifest::Object;

/// Each lists inbound ports that a mesh treats in a way of their own.
const PORT_LISTS: [&str; 6] = [
    "traffic.sidecar.istio.io/excludeInboundPorts",
    "traffic.sidecar.istio.io/includeInboundPorts",
    "config.linkerd.io/skip-inbound-ports",
    "config.linkerd.io/opaque-ports",
    "traffic.kuma.io/exclude-inbound-ports",
    "consul.hashicorp.com/transparent-proxy-exclude-inbound-ports",
];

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
        if !PORT_LISTS.contains(&key.as_str()) || !lists(list.text(), target.port) {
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
