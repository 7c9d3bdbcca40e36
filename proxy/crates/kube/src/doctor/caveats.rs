//! What a state takes on trust, so that `protected` never claims more than was seen.

use std::time::UNIX_EPOCH;

use webhook_auth_proxy_config::{Mode, RouteType};

use super::{
    Facts,
    report::Caveat,
    rules::{has_no_credential, is_closed_by_policy, is_exposed, is_seen_to_be_trusted},
    safety::has_shown_credential,
    sidecar::Sidecar,
};
use crate::{
    inject::{Recorded, Topic},
    manifest::{Hook, Object, Pod, policies_for},
    names::CLOSE_PORTS_CONTAINER,
    registration::suspects,
};

pub(super) fn not_verified(
    sidecar: &Sidecar<'_>,
    hooks: &[&Hook<'_>],
    facts: &Facts,
) -> Vec<Caveat> {
    let mut messages = Vec::new();
    messages.extend(unheard(sidecar, facts));
    messages.extend(untried(sidecar, hooks, facts));
    if sidecar.config.is_none() {
        messages.push("its routes and its port: its configuration was not seen".into());
    } else if hooks.is_empty() {
        messages.push("that its routes fit: no hook that leads to it was seen".into());
    } else if !is_trusted(sidecar, hooks, facts) {
        messages.push("that the API server trusts its certificate: the certificate or a caBundle was not seen, or they do not fit".into());
    }
    if let Some(port) = sidecar.upstream_port()
        && is_exposed(sidecar)
        && !sidecar.has_redirect()
        && (is_closed_by_policy(port, sidecar, facts)
            || !facts.could_list("networkpolicies", sidecar.namespace()))
    {
        messages.push(left_to_a_policy(port));
    }
    if sidecar.is_first() && !sidecar.has_beside_it(CLOSE_PORTS_CONTAINER) {
        // One --close-port goes to every workload of the input, whether it has the port or not.
        let objects = facts.objects();
        let services = objects
            .iter()
            .filter(|object| sidecar.pod.is_behind(object));
        let served: Vec<_> = services
            .flat_map(|service| service["spec"]["ports"].items())
            .filter_map(|entry| sidecar.pod.target_of(entry))
            .collect();
        let mut ports = Recorded::on(sidecar.pod.owner).close_ports;
        ports.retain(|port| sidecar.pod.mentions_port(*port) || served.contains(port));
        messages.extend(ports.into_iter().map(|port| {
            if is_closed_by_policy(port, sidecar, facts) {
                left_to_a_policy(port)
            } else {
                format!("that port {port} is closed, as --close-port asked: nothing was seen that closes it")
            }
        }));
    }
    about(sidecar.title(), messages)
}

fn unheard(sidecar: &Sidecar<'_>, facts: &Facts) -> Option<String> {
    let silent = sidecar
        .replicas
        .iter()
        .filter(|replica| replica.status.is_none());
    let silent: Vec<_> = silent.map(|replica| replica.pod.name()).collect();
    let why = if !facts.is_live {
        "only manifests were read; run doctor against the cluster".into()
    } else if sidecar.replicas.is_empty() {
        "no running pod was seen".into()
    } else if !silent.is_empty() {
        format!("nothing was heard from {}", silent.join(", "))
    } else {
        return None;
    };
    Some(format!(
        "that its pods run as written, and accept the API server: {why}"
    ))
}

/// A sidecar that refuses everyone looks just like one that has had no call yet.
fn untried(sidecar: &Sidecar<'_>, hooks: &[&Hook<'_>], facts: &Facts) -> Option<String> {
    let config = sidecar
        .config()
        .filter(|_| sidecar.mode() == Some(Mode::Enforce))?;
    let is_untried = |hook: &&&Hook<'_>| {
        // A hook without rules is never called, but a controller may add some to what manifests say.
        let may_be_called = !facts.is_live || hook.has_rules();
        hook.binding.is_some()
            && may_be_called
            && !has_no_credential(hook, config)
            && !has_shown_credential(hook, hooks, sidecar, UNIX_EPOCH)
    };
    let untried: Vec<_> = hooks.iter().filter(is_untried).collect();
    let which = match untried[..] {
        [] => return None,
        [only] => only.title(),
        [first, ..] => format!("{} and {} more", first.title(), untried.len() - 1),
    };
    let needs_token =
        config.client_certificates.is_none() && untried.iter().any(|hook| !hook.is_aggregated());
    let why = if needs_token {
        "only a token would count, and a stock API server sends none; observe first, or use clientCertificates or --aggregator on"
    } else if sidecar.statuses().next().is_some() {
        "no replica that answered has verified a call that shows it"
    } else {
        // That nothing was heard is a caveat already.
        return None;
    };
    Some(format!(
        "that the API server has a credential for {which}: {why}"
    ))
}

fn left_to_a_policy(port: u16) -> String {
    format!(
        "that port {port} is closed: a NetworkPolicy does nothing unless the network plugin enforces it, and never stops the pod's own node"
    )
}

fn is_trusted(sidecar: &Sidecar<'_>, hooks: &[&Hook<'_>], facts: &Facts) -> bool {
    !hooks.is_empty()
        && hooks
            .iter()
            .all(|hook| is_seen_to_be_trusted(hook, sidecar, facts))
}

/// Manifests lack the hooks that a product registers when it runs. A cluster has them.
pub(super) fn unfronted_ports(
    pod: &Pod<'_>,
    sidecars: &[Sidecar<'_>],
    facts: &Facts,
) -> Vec<Caveat> {
    if facts.is_live {
        return Vec::new();
    }
    let is_fronted = |port| {
        sidecars
            .iter()
            .any(|one| one.is_in(pod) && one.receives(port))
    };
    let open = suspects(pod, &facts.objects()).into_iter();
    let messages = open
        .filter(|suspect| !is_fronted(suspect.port))
        .map(|suspect| {
            format!(
                "that port {} serves no hook: it has no sidecar, and {}",
                suspect.port, suspect.evidence
            )
        });
    about(pod.owner.title(), messages)
}

/// Those that `inject` stored for this sidecar, but for the ones that the facts have settled.
pub(super) fn recorded_risks(
    sidecar: &Sidecar<'_>,
    hooks: &[&Hook<'_>],
    facts: &Facts,
) -> Vec<Caveat> {
    let still_holds = |topic| match topic {
        Topic::Certificate => !is_trusted(sidecar, hooks, facts),
        Topic::NoAdmissionRoute => sidecar.config().is_none_or(|config| {
            config
                .routes
                .iter()
                .all(|route| route.kind != RouteType::Admission)
        }),
        Topic::OpenConversions => sidecar
            .config()
            .is_none_or(|config| config.routes.iter().any(|route| route.has_open_conversions)),
        Topic::Egress => limits_egress(sidecar, facts) && !has_its_keys(sidecar),
        Topic::Other => true,
    };
    let risks = Recorded::on(sidecar.pod.owner).risks.into_iter();
    let own =
        risks.filter(|risk| sidecar.container["name"] == risk.sidecar && still_holds(risk.topic));
    about(sidecar.title(), own.map(|risk| risk.text))
}

fn limits_egress(sidecar: &Sidecar<'_>, facts: &Facts) -> bool {
    !facts.could_list("networkpolicies", sidecar.namespace())
        || !policies_for(&facts.objects(), &sidecar.pod, "Egress").is_empty()
}

fn has_its_keys(sidecar: &Sidecar<'_>) -> bool {
    let statuses = sidecar.statuses();
    let sources: Vec<_> = statuses.flat_map(|(_, status)| &status.keys).collect();
    !sources.is_empty()
        && sources
            .iter()
            .all(|keys| keys.usable > 0 && keys.error.is_none())
}

fn about(workload: String, messages: impl IntoIterator<Item = String>) -> Vec<Caveat> {
    let caveat = |message| Caveat {
        workload: workload.clone(),
        message,
    };
    messages.into_iter().map(caveat).collect()
}
