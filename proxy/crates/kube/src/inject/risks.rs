//! What an injection cannot make safe, said in risk lines.

use serde_json::Value;
use webhook_auth_proxy_config::{Config, Mode, OnRefusal, Route, RouteType};

use super::{Notes, Stage, Topic, plain_port, target::Target};
use crate::{
    manifest::{Object, Pod, Rights, policies_for},
    profile::Profile,
    registration::suspects,
};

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
    let mut lines = Vec::new();
    for pod in Pod::templates(objects) {
        let own: Vec<_> = targets
            .iter()
            .filter(|target| target.pod.owner == pod.owner)
            .collect();
        if let Some(line) = Some(&pod).filter(is_left).and_then(line) {
            lines.push(line);
        } else if !own.is_empty() || !is_injected(pod.owner) {
            let open = suspects(&pod, objects).into_iter();
            let open = open.filter(|suspect| own.iter().all(|target| target.port != suspect.port));
            lines.extend(open.map(|suspect| format!(
                "risk: {}: port {} is left open, and may serve hooks that are not in the input, since {}; if it does, describe it with --profile FILE",
                pod.owner.title(), suspect.port, suspect.evidence
            )));
        }
    }
    lines
}

/// What its routes may lack, or leave open.
fn report_coverage(target: &Target<'_>, objects: &[&Value], config: &Config, notes: &mut Notes) {
    if config
        .routes
        .iter()
        .all(|route| route.kind != RouteType::Admission)
    {
        notes.risk_about(Topic::NoAdmissionRoute, format_args!(
            "no admission hook is covered on port {}: the input has only conversions for it, and any hook that is registered later gets 404 in enforce",
            target.port
        ));
    }
    let open = config
        .routes
        .iter()
        .filter(|route| route.has_open_conversions);
    let open: Vec<_> = open.map(Route::to_string).collect();
    if !open.is_empty() {
        notes.risk_about(Topic::OpenConversions, format_args!(
            "any pod can still send conversions to {}, since the API server has a credential for those only through the aggregator",
            open.join(" and ")
        ));
    }
    let has_prefix = config.routes.iter().any(|route| route.is_prefix);
    if let Some(any_path) = &target.any_path {
        any_path.report(target, notes);
    } else if !has_prefix
        && !target.profile.knows_the_product()
        && Rights::of(&target.pod, objects).is_meant_to_create_hooks()
    {
        notes.risk("it may create webhook configurations, and hooks that are not in the input have no route; if observe logs no_route, add `routes: [{prefix: /}]` with --config-patch");
    }
    for hook in target
        .embedded_hooks
        .iter()
        .filter(|_| target.settings.stage() == Stage::On)
    {
        notes.risk(format_args!(
            "{} is inside a ConfigMap, and does not move to the aggregator",
            hook.title()
        ));
    }
}

pub(super) fn report(target: &Target<'_>, objects: &[&Value], config: &Config, notes: &mut Notes) {
    if config.mode == Mode::Enforce
        && config.client_certificates.is_none()
        && target.settings.stage() != Stage::On
    {
        notes.passing_risk("enforce with tokens alone refuses every call from a stock API server, which sends none yet; observe first, or add clientCertificates or --aggregator on");
    }
    report_coverage(target, objects, config, notes);
    plain_port::report(target, notes);
    let is_expected = |route: &Route| {
        (target.any_path.is_some()
            && route.is_prefix
            && route.path.trim_end_matches('/').is_empty())
            || target
                .all_hooks()
                .any(|hook| config.route_for_review(&hook.path) == Some(route))
            || target.profile.has_route(route)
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
        target.any_path.is_none() && hook.binding.is_some() && !hook.has_rules() && hook.path == "/"
    }) {
        notes.risk(format_args!(
            "{} has no rules and no path; if a controller fills them in, add its route with --config-patch",
            hook.title()
        ));
    }
    for hook in target.hooks.iter().filter(|hook| hook.fails_open()) {
        let route = config.route_for_review(&hook.path);
        let denies = route.is_some_and(|route| route.on_refusal == OnRefusal::Deny);
        let effect = match (denies, hook.vital_writes()) {
            (true, None) => "a call that times out admits the write".to_owned(),
            (true, Some(vital)) => format!(
                "a call that times out admits the write; it covers {vital}, so with `onRefusal: deny` a credential that stops working can take the cluster down"
            ),
            (false, None) => "a refused call admits the write unreviewed; `onRefusal: deny` in --config-patch blocks it".to_owned(),
            (false, Some(vital)) => format!(
                "a refused call admits the write unreviewed; it covers {vital}, so do not set `onRefusal: deny`, with which a credential that stops working can take the cluster down"
            ),
        };
        notes.passing_risk(format_args!(
            "{} fails open (failurePolicy: Ignore), so {effect}",
            hook.title()
        ));
    }
    if target.pod.is_on_host_network() {
        notes.risk("on hostNetwork every such process on the node shares loopback, and so can reach the webhook; the sidecar's ports may also be taken there");
    }
    let probes = target.pod.probes().into_iter();
    for probe in probes.filter(|probe| probe.port == target.port && probe.path.is_none()) {
        notes.risk(format_args!(
            "a probe of container {} on port {} is tcpSocket, so it may now test only the sidecar; to keep testing the webhook, make it httpGet or use another port",
            probe.container, probe.port
        ));
    }
    for policy in policies_for(objects, &target.pod, "Egress") {
        notes.risk_about(
            Topic::Egress,
            format_args!(
                "{} limits egress, and must let the sidecar reach the API server for its keys",
                policy.title()
            ),
        );
    }
    for risk in &target.profile.risks {
        notes.risk(risk);
    }
    for warning in &config.warnings {
        notes.passing_risk(warning);
    }
}
