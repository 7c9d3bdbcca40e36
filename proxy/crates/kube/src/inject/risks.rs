//! What an injection cannot make safe: some of it stops `inject`, and the rest is said.

use serde_json::{Value, json};
use webhook_auth_proxy_config::{Config, Mode, OnRefusal, Route, RouteType};

use super::{Notes, Options, target::Target};
use crate::{
    manifest::{CommandLine, Flag, Object, Pod, declares, policies_for, split_image},
    names::CONTAINER,
    profile::Profile,
};

/// About several workloads at once.
pub(super) fn refuse_ambiguous(targets: &[Target<'_>], options: &Options) -> Result<(), String> {
    let settings = &options.settings;
    let given = [
        ("--tls-secret", &settings.tls_secret),
        ("--ca-secret", &settings.ca_secret),
        ("--bind-arg", &settings.bind_arg),
    ];
    let for_one_product = given
        .iter()
        .find(|(_, value)| value.is_some() && options.workloads.is_empty());
    let product = |target: &Target<'_>| split_image(target.container["image"].text()).0.to_owned();
    for (index, one) in targets.iter().enumerate() {
        for other in &targets[..index] {
            let both = format!("{} and {}", other.pod.owner.title(), one.pod.owner.title());
            if (one.pod.owner.name(), &one.namespace) == (other.pod.owner.name(), &other.namespace)
            {
                return Err(format!(
                    "{both} would share a ConfigMap. Rename one of them"
                ));
            }
            if let Some((flag, _)) = for_one_product.filter(|_| product(one) != product(other)) {
                return Err(format!(
                    "{flag} would apply to both {both}. Say which with --workload, and pipe the result through `inject` again for the rest"
                ));
            }
        }
    }
    Ok(())
}

/// Workloads that may get admission calls and will have no sidecar.
pub(super) fn left_open(
    targets: &[Target<'_>],
    objects: &[&Value],
    is_injected: impl Fn(&Value) -> bool,
) -> Vec<String> {
    let is_left = |pod: &&Pod<'_>| {
        !is_injected(pod.owner) && !targets.iter().any(|target| target.pod.owner == pod.owner)
    };
    let line = |pod: &Pod<'_>| {
        let mut ports = targets.iter().flat_map(Target::service_ports);
        let why = match ports
            .find(|(service, entry)| pod.is_behind(service) && pod.target_of(entry).is_some())
        {
            Some((service, _)) => format!("{} sends it calls too", service.title()),
            None => Profile::any_registers(pod).then(|| "it registers webhooks".to_owned())?,
        };
        Some(format!(
            "risk: {}: left as it is, though {why}",
            pod.owner.title()
        ))
    };
    Pod::templates(objects)
        .iter()
        .filter(is_left)
        .filter_map(line)
        .collect()
}

pub(super) fn refuse_unsupported(target: &Target<'_>, objects: &[&Value]) -> Result<(), String> {
    if target.pod.owner.name().is_empty() {
        return Err("it has no metadata.name, from which its ConfigMap takes its own".into());
    }
    if target.settings.container.is_none()
        && let Some(early) = target.pod.spec["initContainers"]
            .items()
            .iter()
            .find(|one| declares(one, target.port))
    {
        return Err(format!(
            "its init container {} has the webhook's port, and only an ordinary one can be fronted. If the webhook is another, name it with --container",
            early["name"].text()
        ));
    }
    let shares_the_port = |object: &&&Value| {
        let reference = &object["spec"]["service"];
        object.kind() == "APIService"
            && target.service_ports().any(|(service, entry)| {
                reference["name"] == service.name()
                    && service.may_be_in(reference["namespace"].as_str())
                    && entry["port"].port() == reference["port"].port().or(Some(443))
            })
    };
    if let Some(api) = objects.iter().find(shares_the_port) {
        return Err(format!(
            "{} uses the same port, and needs the API server's client certificate, which the sidecar cannot present. Give the webhook a port of its own",
            api.title()
        ));
    }
    if target
        .pod
        .containers()
        .any(|container| container["name"] == CONTAINER)
    {
        return Err(format!(
            "it has a container named {CONTAINER} that `inject` did not add. Remove it, or leave this workload out with --workload"
        ));
    }
    let is_ignored = |flag: &Flag<'_>| {
        target
            .settings
            .ignored_flags
            .iter()
            .any(|name| name.trim_start_matches('-') == flag.name)
    };
    // A shell's script cannot be edited, but its words can be read.
    let words = ["command", "args"]
        .into_iter()
        .flat_map(|list| target.container[list].items());
    let script =
        json!({"args": words.flat_map(|word| word.text().split_whitespace()).collect::<Vec<_>>()});
    let in_script = CommandLine::of(&script);
    let mut flags = target.command_line.flags.iter().chain(&in_script.flags);
    match flags.find(|flag| demands_client_certificates(flag) && !is_ignored(flag)) {
        Some(Flag { name, .. }) => Err(format!(
            "its setting {name} demands client certificates, and the sidecar cannot present the API server's. \
             Remove it and set clientCertificates in --config-patch; or, if it is about something else, add --ignore-flag {name}"
        )),
        None => Ok(()),
    }
}

fn demands_client_certificates(flag: &Flag<'_>) -> bool {
    let words = format!(" {} ", flag.words());
    let has_any = |phrases: &[&str]| {
        phrases
            .iter()
            .any(|phrase| words.contains(&format!(" {phrase} ")))
    };
    let is_on = !matches!(
        flag.value.to_lowercase().as_str(),
        "" | "false" | "none" | "off" | "0"
    );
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

pub(super) fn report(target: &Target<'_>, objects: &[&Value], config: &Config, notes: &mut Notes) {
    if config.mode == Mode::Enforce && config.client_certificates.is_none() {
        notes.risk("enforce with tokens alone refuses every call from a stock API server, which sends none yet; observe first, or add clientCertificates");
    }
    let is_expected = |route: &Route| {
        let key = if route.is_prefix { "prefix" } else { "path" };
        target
            .hooks
            .iter()
            .any(|hook| config.route_for_review(&hook.path) == Some(route))
            || target
                .profile
                .routes
                .iter()
                .any(|own| own[key] == route.path)
    };
    for route in config
        .routes
        .iter()
        .filter(|route| route.kind == RouteType::Admission && !is_expected(route))
    {
        notes.risk(format_args!(
            "no hook in the input calls the patch's route {route}, so its settings apply to none of them"
        ));
    }
    for hook in target.hooks.iter().filter(|hook| {
        hook.binding.is_some() && hook.spec["rules"].items().is_empty() && hook.path == "/"
    }) {
        notes.risk(format_args!(
            "{} has no rules and no path; if a controller fills them in, add its route with --config-patch",
            hook.title()
        ));
    }
    for hook in target.hooks.iter().filter(|hook| hook.fails_open()) {
        let effect = match config
            .route_for_review(&hook.path)
            .map(|route| route.on_refusal)
        {
            Some(OnRefusal::Deny) => "a call that times out admits the write",
            _ => {
                "a refused call admits the write unreviewed; `onRefusal: deny` in --config-patch blocks it"
            }
        };
        notes.risk(format_args!(
            "{} fails open (failurePolicy: Ignore), so {effect}",
            hook.title()
        ));
    }
    if target.pod.is_on_host_network() {
        notes.risk("on hostNetwork every such process on the node shares loopback, and so can reach the webhook; the sidecar's ports may also be taken there");
    }
    for probe in
        target.pod.probes().iter().filter(|probe| {
            probe.port == target.port && (probe.path.is_none() || probe.has_headers)
        })
    {
        let effect = if probe.has_headers {
            "loses any headers that are not in forwardHeaders"
        } else {
            "may now test only the sidecar"
        };
        notes.risk(format_args!(
            "a probe of container {} on port {} {effect}",
            probe.container, probe.port
        ));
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
