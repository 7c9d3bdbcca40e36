//! Whether calls can go around the sidecar.

use webhook_auth_proxy_config::{UpstreamAddress, is_loopback};
use webhook_auth_proxy_status::Bypass;

use crate::{
    doctor::{
        Facts,
        report::{Finding, Kind, State},
        sidecar::Sidecar,
    },
    manifest::{CommandLine, Flag, Object, admits_port, policies_for},
    resolve::container_on,
};

/// A flag with any other word in it, such as `--redis-host`, is about something else.
const OWN_ADDRESS_WORDS: [&str; 12] = [
    "addr",
    "address",
    "admission",
    "bind",
    "host",
    "https",
    "ip",
    "listen",
    "secure",
    "server",
    "tls",
    "webhook",
];

fn reports(sidecar: &Sidecar<'_>, bypass: Bypass) -> bool {
    sidecar
        .statuses()
        .any(|(_, status)| status.bypass == bypass)
}

/// Whether the webhook listens beyond loopback.
pub(crate) fn is_exposed(sidecar: &Sidecar<'_>) -> bool {
    reports(sidecar, Bypass::Open)
        || reports(sidecar, Bypass::Guarded)
        || (!reports(sidecar, Bypass::Closed) && !is_private_by_its_manifest(sidecar))
}

pub(crate) fn is_closed_by_policy(port: u16, sidecar: &Sidecar<'_>, facts: &Facts) -> bool {
    let objects = facts.objects();
    let policies = policies_for(&objects, &sidecar.pod, "Ingress");
    !policies.is_empty()
        && !policies
            .iter()
            .any(|policy| admits_port(policy, &sidecar.pod, port))
}

pub(super) fn bypass(sidecar: &Sidecar<'_>, facts: &Facts) -> Option<Finding> {
    let is_guarded = sidecar.has_redirect()
        || sidecar
            .upstream_port()
            .is_some_and(|port| is_closed_by_policy(port, sidecar, facts));
    let may_be_guarded = reports(sidecar, Bypass::Guarded)
        && !facts.could_list("networkpolicies", sidecar.namespace());
    if !is_exposed(sidecar) || ((is_guarded || may_be_guarded) && !sidecar.pod.is_on_host_network())
    {
        return None;
    }
    let place = sidecar
        .upstream_port()
        .map_or("at its own address".into(), |port| {
            format!("on port {port} of the pod")
        });
    let message = format!(
        "the webhook can be reached {place}, around the sidecar, by a caller that forges the identity headers"
    );
    let fix =
        "Bind it to 127.0.0.1, or inject again with --close-bypass redirect or network-policy.";
    Some(Finding::new(Kind::BypassOpen, sidecar.title(), message, fix).making(State::Unprotected))
}

fn is_private_by_its_manifest(sidecar: &Sidecar<'_>) -> bool {
    let Some(config) = sidecar.config() else {
        return true;
    };
    let Some(port) = sidecar.upstream_port() else {
        return matches!(config.upstream.address, UpstreamAddress::Unix(_));
    };
    let others = sidecar
        .pod
        .containers()
        .filter(|container| !std::ptr::eq(*container, sidecar.container));
    let flags: Vec<_> = others
        .flat_map(|container| CommandLine::of(container).flags)
        .collect();
    let binds_loopback = |flag: &Flag<'_>| {
        let words = flag.words();
        let is_address = flag.port() == Some(port) && flag.host().is_some_and(is_loopback);
        (is_address && !words.contains("url"))
            || (is_loopback(&flag.value)
                && words
                    .split_whitespace()
                    .all(|word| OWN_ADDRESS_WORDS.contains(&word)))
    };
    // Another webhook in the pod has an address of its own.
    let is_bound = if sidecar.has_siblings() {
        container_on(&sidecar.pod, port, |_| false).is_some_and(|index| {
            let own = CommandLine::of(&sidecar.pod.spec["containers"][index]);
            own.flags.iter().any(binds_loopback)
        })
    } else {
        flags.iter().any(binds_loopback)
    };
    // After a takeover, a webhook on every address could not even start.
    let is_takeover = config.listen.iter().any(|listen| listen.port() == port);
    !flags.iter().any(|flag| flag.is_wildcard_on(port)) && (is_takeover || is_bound)
}

pub(super) fn replicas_without_sidecar(sidecar: &Sidecar<'_>) -> Option<Finding> {
    let bare: Vec<_> = sidecar
        .replicas
        .iter()
        .filter(|replica| !replica.has_sidecar)
        .map(|replica| replica.pod.name())
        .collect();
    let message = format!("these pods run without the sidecar: {}", bare.join(", "));
    let finding = Finding::new(
        Kind::NoSidecar,
        sidecar.title(),
        message,
        "Let the rollout finish; `kubectl rollout status` shows what holds it up.",
    );
    (!bare.is_empty()).then(|| finding.making(State::Unprotected))
}
