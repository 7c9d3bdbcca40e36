//! A port without TLS beside the webhook's, on which the same server may answer the same paths.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Notes,
    edit::{EditError, at, container},
    target::Target,
};
use crate::manifest::{Object, declares};

const PROBES: [&str; 3] = ["startupProbe", "livenessProbe", "readinessProbe"];

/// Those of `--close-port` that this sidecar closes: the pod's first closes them all.
pub(super) fn to_close(target: &Target<'_>) -> Vec<u16> {
    let has = |port: u16| {
        target.pod.mentions_port(port)
            || service_entries(target).any(|entry| target.pod.target_of(entry) == Some(port))
    };
    let ports = target.settings.close_ports.iter().copied();
    ports
        .filter(|&port| target.ordinal == 1 && !target.pod_ports.contains(&port) && has(port))
        .collect()
}

fn service_entries<'a>(target: &Target<'a>) -> impl Iterator<Item = &'a Value> {
    let services = target.services.iter().copied();
    services.flat_map(|service| service["spec"]["ports"].items())
}

/// The kubelet cannot probe a port that packet rules drop, so the webhook's probes move to its TLS port.
pub(super) fn move_probes(
    target: &Target<'_>,
    workload: &mut Value,
    notes: &mut Notes,
) -> Result<(), EditError> {
    let closed = to_close(target);
    for probe in PROBES {
        for action in ["httpGet", "tcpSocket"] {
            let port = target.pod.resolve(&target.container[probe][action]["port"]);
            let Some(port) = port.filter(|port| closed.contains(port)) else {
                continue;
            };
            let moved = at(
                container(workload, target.container_index)?,
                &[probe, action],
            )?;
            *at(moved, &["port"])? = target.port.into();
            if action == "httpGet" {
                *at(moved, &["scheme"])? = "HTTPS".into();
            }
            notes.passing_risk(format_args!(
                "its {probe} moves from port {port} to {}, and fails unless the same path is served there",
                target.port
            ));
        }
    }
    Ok(())
}

pub(super) fn report(target: &Target<'_>, notes: &mut Notes) {
    if target.profile.knows_the_product() || target.profile.carries_traffic {
        return;
    }
    let declared = target.container["ports"].items().iter();
    let declared = declared.filter_map(|entry| Some((entry["containerPort"].port()?, entry)));
    let served =
        service_entries(target).filter_map(|entry| Some((target.pod.target_of(entry)?, entry)));
    let probed = PROBES
        .iter()
        .map(|probe| &target.container[probe]["httpGet"]);
    let probed: Vec<_> = probed
        .filter_map(|get| target.pod.resolve(&get["port"]))
        .collect();
    let entries: Vec<_> = declared.chain(served).collect();
    let flagged = target.command_line.flags.iter().filter(|flag| {
        matches!(
            flag.words().as_str(),
            "http port" | "http addr" | "http address" | "insecure port"
        )
    });
    let is_another_containers = |port: u16| {
        !declares(target.container, port) && target.pod.containers().any(|one| declares(one, port))
    };
    let is_for_monitoring = |port: u16| {
        let names = entries.iter().filter(|(own, _)| *own == port);
        let mut names = names.map(|(_, entry)| entry["name"].text());
        names.any(|name| {
            ["metric", "health", "prof", "monitor"]
                .iter()
                .any(|word| name.contains(word))
        })
    };
    let plain: BTreeSet<_> = entries
        .iter()
        .filter(|(port, entry)| is_plain(*port, entry))
        .map(|(port, _)| *port)
        .chain(flagged.filter_map(|flag| flag.port()))
        .filter(|&port| port != 0 && !is_another_containers(port) && !is_for_monitoring(port))
        .filter(|port| {
            !target.pod_ports.contains(port) && !target.settings.close_ports.contains(port)
        })
        .collect();
    for port in plain {
        let its_probes = if probed.contains(&port) {
            ", and sees to its probes"
        } else {
            ""
        };
        notes.risk(format_args!(
            "port {port} looks like plain HTTP, and if it serves the webhook's paths too, any pod can call them there; --close-port {port} closes it{its_probes}"
        ));
    }
}

/// `entry` is a container's or a Service's.
fn is_plain(port: u16, entry: &Value) -> bool {
    let name = entry["name"].text();
    let mut words = name.split('-');
    matches!(entry["protocol"].text(), "" | "TCP")
        && (words.any(|word| ["http", "web", "plain", "insecure"].contains(&word))
            || entry["appProtocol"] == "http"
            || entry["port"] == 80
            || (name.is_empty() && [80, 8000, 8080].contains(&port)))
}
