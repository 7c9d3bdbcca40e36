//! Fits an injection to what else acts on the pod: Argo CD, and a service mesh.

use serde_json::{Value, json};
use webhook_auth_proxy_config::Config;

use super::{Injection, Notes, edit::merge, target::Target};
use crate::manifest::Object;

const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
/// What the sidecar cannot start or become ready without.
const NEEDED_BY_THE_POD: [&str; 5] = [
    "ConfigMap",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
];
/// Each lists inbound ports that a mesh treats in a way of their own.
const MESH_PORT_LISTS: [&str; 6] = [
    "traffic.sidecar.istio.io/excludeInboundPorts",
    "traffic.sidecar.istio.io/includeInboundPorts",
    "config.linkerd.io/skip-inbound-ports",
    "config.linkerd.io/opaque-ports",
    "traffic.kuma.io/exclude-inbound-ports",
    "consul.hashicorp.com/transparent-proxy-exclude-inbound-ports",
];
pub(super) fn fit(
    target: &Target<'_>,
    config: &Config,
    injection: &mut Injection,
    notes: &mut Notes,
) {
    join_sync_waves(target, injection, notes);
    extend_mesh_port_lists(target, config, &mut injection.workload, notes);
}

/// Argo CD waits for each wave to be healthy, so nothing may come before what it depends on.
fn join_sync_waves(target: &Target<'_>, injection: &mut Injection, notes: &mut Notes) {
    let wave_of = |object: &Value| {
        let wave = object["metadata"]["annotations"][SYNC_WAVE].text();
        wave.trim().parse::<i32>().unwrap_or(0)
    };
    let with_the_pod = wave_of(target.pod.owner);
    let services = target.service_ports().map(|(service, _)| wave_of(service));
    let once_it_answers = services.fold(with_the_pod, i32::max);
    for object in &mut injection.generated {
        let wave = if NEEDED_BY_THE_POD.contains(&object.kind()) {
            with_the_pod
        } else {
            once_it_answers
        };
        if wave != wave_of(object) {
            let annotations = json!({SYNC_WAVE: wave.to_string()});
            merge(object, &json!({"metadata": {"annotations": annotations}}));
            notes.change(format_args!("{} is in sync wave {wave}", object.title()));
        }
    }
}

/// Where calls now arrive on another port, what the mesh was told about the old one must hold for it.
fn extend_mesh_port_lists(
    target: &Target<'_>,
    config: &Config,
    workload: &mut Value,
    notes: &mut Notes,
) {
    let annotations = workload.pointer_mut("/spec/template/metadata/annotations");
    let annotations = annotations.and_then(Value::as_object_mut);
    for (key, list) in annotations.into_iter().flatten() {
        if !MESH_PORT_LISTS.contains(&key.as_str()) || !lists(list.text(), target.port) {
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
