//! Fits an injection to a service mesh.

use serde_json::Value;
use webhook_auth_proxy_config::{Config, Guard};

use super::{Notes, target::Target};
use crate::manifest::{Object, find};

/// Each lists inbound ports that a mesh treats in a way of their own.
const PORT_LISTS: [&str; 6] = [
    "traffic.sidecar.istio.io/excludeInboundPorts",
    "traffic.sidecar.istio.io/includeInboundPorts",
    "config.linkerd.io/skip-inbound-ports",
    "config.linkerd.io/opaque-ports",
    "traffic.kuma.io/exclude-inbound-ports",
    "consul.hashicorp.com/transparent-proxy-exclude-inbound-ports",
];

/// The labels and annotations with which a pod, or its namespace, asks for a mesh's proxy.
const OPT_INS: [&str; 5] = [
    "istio-injection",
    "sidecar.istio.io/inject",
    "linkerd.io/inject",
    "kuma.io/sidecar-injection",
    "consul.hashicorp.com/connect-inject",
];
/// A chart may bring the proxy itself, as Linkerd's own does.
const PROXY_CONTAINERS: [&str; 2] = ["istio-proxy", "linkerd-proxy"];

/// Only the first NAT rule that matches counts, and the redirect's comes before any that iptables sets.
pub(super) fn report(target: &Target<'_>, objects: &[&Value], config: &Config, notes: &mut Notes) {
    if config.upstream.guarded_by == Some(Guard::Redirect) && is_meshed(target, objects) {
        notes.risk(format_args!(
            "its pods are in a service mesh, and the redirect takes port {} ahead of the mesh, whose policies and mTLS then do not cover it; --bind-arg or --close-bypass network-policy leaves the mesh in front",
            target.port
        ));
    }
}

fn is_meshed(target: &Target<'_>, objects: &[&Value]) -> bool {
    let namespace = target.namespace.as_ref();
    let namespace = namespace.and_then(|name| find(objects, "Namespace", None, name));
    let around = &namespace.unwrap_or(&Value::Null)["metadata"];
    // The pod's own word overrules its namespace's.
    let marks = [
        target.pod.labels,
        target.pod.annotations(),
        &around["labels"],
        &around["annotations"],
    ];
    let choice = marks
        .iter()
        .find_map(|marks| OPT_INS.iter().find_map(|key| marks[key].as_str()));
    let mut containers = target.pod.containers();
    choice.is_some_and(|choice| !["false", "disabled"].contains(&choice))
        || containers.any(|container| PROXY_CONTAINERS.contains(&container["name"].text()))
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
