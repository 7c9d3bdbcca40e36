//! The NetworkPolicy that closes the webhook's own port.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Injection, Notes, sidecar::generated, target::Target};
use crate::manifest::{Object, admits_port, policies_for};

/// Why a NetworkPolicy would not close the port.
#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(
        "{policy} admits port {port}, and policies only add up. Remove that port from it, or use --close-bypass redirect"
    )]
    AlreadyAdmitted { policy: String, port: u16 },
}

/// Policies only add up, so a pod gets one, which takes the place of any that an earlier step made.
pub(super) fn add(
    target: &Target<'_>,
    objects: &[&Value],
    closed: &[u16],
    injection: &mut Injection,
    notes: &mut Notes,
) -> Result<(), PolicyError> {
    let earlier = injection.policy.take();
    injection
        .generated
        .retain(|object| Some(object) != earlier.as_ref());
    let (policy, open) = generate(target, objects, closed, &injection.ports, earlier.as_ref())?;
    let verb = match &earlier {
        Some(earlier) => format!("in place of {}, adds", earlier.title()),
        None => "adds".to_owned(),
    };
    let closed: Vec<_> = closed.iter().map(u16::to_string).collect();
    notes.change(format_args!(
        "{verb} {}, which opens the TCP ports {open:?} to all and leaves {} closed",
        policy.title(),
        closed.join(" and ")
    ));
    if earlier.is_none() {
        notes.passing_risk("a NetworkPolicy does nothing unless the network plugin enforces it, and never stops the pod's own node");
    }
    injection.generated.push(policy.clone());
    injection.policy = Some(policy);
    Ok(())
}

/// The policy that closes `closed`, and the TCP ports that it opens. `earlier` is the one for the pod's other sidecars.
fn generate(
    target: &Target<'_>,
    objects: &[&Value],
    closed: &[u16],
    sidecar_ports: &[u16],
    earlier: Option<&Value>,
) -> Result<(Value, Vec<u16>), PolicyError> {
    let existing = policies_for(objects, &target.pod, "Ingress");
    for &port in closed {
        if let Some(open) = existing
            .iter()
            .find(|policy| admits_port(policy, &target.pod, port))
        {
            return Err(PolicyError::AlreadyAdmitted {
                policy: open.title(),
                port,
            });
        }
    }
    // The first policy for a pod closes every port, so it must open again those that the pod is known to serve.
    let declared = target
        .pod
        .containers()
        .flat_map(|container| container["ports"].items())
        .map(|entry| (entry["containerPort"].port(), entry));
    let served = target
        .services
        .iter()
        .flat_map(|service| service["spec"]["ports"].items())
        .map(|entry| (target.pod.target_of(entry), entry));
    let kept = declared
        .chain(served)
        .filter(|_| existing.is_empty())
        .filter_map(|(port, entry)| Some((entry["protocol"].as_str().unwrap_or("TCP"), port?)));
    let stays_closed = |port: u16| {
        closed.contains(&port)
            || earlier.is_some_and(|policy| !admits_port(policy, &target.pod, port))
    };
    let open: BTreeSet<_> = kept
        .filter(|&(protocol, port)| protocol != "TCP" || !stays_closed(port))
        .chain(sidecar_ports.iter().map(|&port| ("TCP", port)))
        .collect();
    let ports: Vec<_> = open
        .iter()
        .map(|(protocol, port)| json!({"protocol": protocol, "port": port}))
        .collect();
    let selector = target.pod.owner["spec"]
        .get("selector")
        .cloned()
        .unwrap_or(json!({"matchLabels": target.pod.labels}));
    let spec =
        json!({"podSelector": selector, "policyTypes": ["Ingress"], "ingress": [{"ports": ports}]});
    let tcp = open
        .iter()
        .filter(|(protocol, _)| *protocol == "TCP")
        .map(|(_, port)| *port)
        .collect();
    Ok((
        generated(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            target,
            "spec",
            spec,
        ),
        tcp,
    ))
}
