//! What an injection cannot make safe: some of it stops `inject`, and the rest is said.

use serde_json::Value;
use webhook_auth_proxy_config::{Config, Mode, OnRefusal, decode_path};

use super::{CONTAINER, Notes, target::Target};
use crate::manifest::{Flag, Object, policies_for};

pub fn refuse_unsupported(target: &Target<'_>) -> Result<(), String> {
    if target.pod.containers().any(|container| container["name"] == CONTAINER) {
        return Err(format!(
            "it has a container named {CONTAINER} that `inject` did not add. Remove it, or leave this workload out with --workload"
        ));
    }
    let is_ignored = |flag: &Flag<'_>| {
        target.settings.ignored_flags.iter().any(|name| name.trim_start_matches('-') == flag.name)
    };
    match target.command_line.flags.iter().find(|flag| demands_client_certificates(flag) && !is_ignored(flag))
    {
        Some(Flag { name, .. }) => Err(format!(
            "its setting {name} demands client certificates, and the sidecar cannot present the API server's. \
             Remove it and set clientCertificates in --config-patch; or, if it is about something else, add --ignore-flag {name}"
        )),
        None => Ok(()),
    }
}

fn demands_client_certificates(flag: &Flag<'_>) -> bool {
    let words = format!(" {} ", flag.words());
    let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(&format!(" {phrase} ")));
    let is_on = !matches!(flag.value.to_lowercase().as_str(), "" | "false" | "none" | "off" | "0");
    let is_about_clients = has_any(&[
        "client ca",
        "client cn",
        "client verification",
        "client auth",
        "verify client",
        "require client",
        "mtls",
    ]);
    (is_about_clients && is_on && !has_any(&["metrics", "requestheader"]))
        || (flag.name == "authentication" && flag.value == "tls")
}

pub fn report(target: &Target<'_>, objects: &[&Value], config: &Config, notes: &mut Notes) {
    if config.mode == Mode::Enforce && config.client_certificates.is_none() {
        notes.risk("enforce with tokens alone refuses every call from a stock API server, which sends none yet; observe first, or add clientCertificates");
    }
    for hook in target.hooks.iter().filter(|hook| hook.fails_open()) {
        let route = decode_path(&hook.path).ok().and_then(|path| config.route_for(&path, false));
        let effect = match route.map(|(_, route)| route.on_refusal) {
            Some(OnRefusal::Deny) => "a call that times out admits the write",
            _ => "a refused call admits the write unreviewed; `onRefusal: deny` in --config-patch blocks it",
        };
        notes.risk(format_args!("{} fails open (failurePolicy: Ignore), so {effect}", hook.title()));
    }
    if target.pod.is_on_host_network() {
        notes.risk("on hostNetwork every such process on the node shares loopback, and so can reach the webhook; the sidecar's ports may also be taken there");
    }
    for probe in target
        .pod
        .probes()
        .iter()
        .filter(|probe| probe.port == target.port && (probe.path.is_none() || probe.has_headers))
    {
        let effect = if probe.has_headers {
            "loses any headers that are not in forwardHeaders"
        } else {
            "may now test only the sidecar"
        };
        notes.risk(format_args!("a probe of container {} on port {} {effect}", probe.container, probe.port));
    }
    for policy in policies_for(objects, &target.pod, "Egress") {
        notes.risk(format_args!(
            "{} limits egress, and must let the sidecar reach the API server for its keys",
            policy.title()
        ));
    }
    for risk in target.profile.risks.iter().chain(&config.warnings) {
        notes.risk(risk);
    }
}
