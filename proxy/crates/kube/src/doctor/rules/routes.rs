//! Whether the routes fit what calls them.

use http::Request;
use webhook_auth_proxy_config::{Audience, Config, Mode, Route, RouteType, decode_path};

use crate::{
    doctor::{
        Facts,
        report::{Finding, Kind},
        sidecar::Sidecar,
    },
    manifest::Hook,
};
use webhook_auth_proxy_auth::{Call, Reason, Refusal, Trail};

pub(crate) struct Foreseen {
    refusal: Refusal,
    /// Rules about tokens do not stop a caller that presents a client certificate.
    pub is_certain: bool,
}

/// How `enforce` would refuse the API server's call to this hook.
pub(crate) fn why_refused(hook: &Hook<'_>, config: &Config) -> Option<Foreseen> {
    let certain = |refusal| {
        Some(Foreseen {
            refusal,
            is_certain: true,
        })
    };
    let (head, ()) = Request::post(&hook.path).body(()).ok()?.into_parts();
    let call = match Call::new(config, &head, &mut Trail::default()) {
        Ok(call) => call,
        Err(refusal) => return certain(refusal),
    };
    let (route, wanted) = (
        call.route(),
        hook.binding
            .map_or(RouteType::Conversion, |_| RouteType::Admission),
    );
    if route.kind != wanted {
        return certain(Refusal::new(
            Reason::NoRoute,
            format!("a route of type {wanted}"),
            format!("{route} of type {}", route.kind),
        ));
    }
    let (binding, configuration) = (
        hook.binding.filter(|_| !config.issuers.is_empty())?,
        hook.configuration(),
    );
    let refusal = match (route.binding, &route.configurations) {
        _ if !call.accepts_audience(&Audience::new(&hook.audience)) => Refusal::new(
            Reason::WrongAudience,
            call.expected_audiences(),
            &hook.audience,
        ),
        (Some(required), _) if required != binding => {
            Refusal::new(Reason::WrongBinding, required, binding)
        }
        (_, Some(allowed)) if !allowed.contains(&configuration) => Refusal::new(
            Reason::ConfigurationNotAllowed,
            allowed.join(" or "),
            configuration,
        ),
        _ => return None,
    };
    Some(Foreseen {
        refusal,
        is_certain: config.client_certificates.is_none(),
    })
}

pub(super) fn refusal(hook: &Hook<'_>, sidecar: &Sidecar<'_>) -> Option<Finding> {
    let Foreseen {
        refusal: Refusal {
            reason,
            expected,
            received,
        },
        is_certain,
    } = why_refused(hook, sidecar.config()?)?;
    let finding = if hook.binding.is_some() {
        let caller = if is_certain { "it" } else { "its token" };
        let message = format!(
            "enforce refuses {caller} as {reason}: expected {expected}, received {received}"
        );
        Finding::new(Kind::HookRefused, hook.title(), message, reason.fix())
    } else {
        let message = "enforce refuses its conversions, so these resources cannot be read or listed in every version";
        Finding::new(
            Kind::ConversionWithoutRoute,
            hook.title(),
            message,
            format!("Add the route {{path: {}, type: conversion}}.", hook.path),
        )
    };
    Some(finding.breaking_if(is_certain && sidecar.mode() == Some(Mode::Enforce)))
}

fn probed_paths(sidecar: &Sidecar<'_>) -> Vec<String> {
    let probes = sidecar
        .pod
        .probes()
        .into_iter()
        .filter(|probe| sidecar.receives(probe.port));
    let mut paths: Vec<_> = probes.filter_map(|probe| probe.path).collect();
    paths.sort();
    paths.dedup();
    paths
}

pub(crate) fn probes_without_route(sidecar: &Sidecar<'_>) -> Vec<String> {
    let Some(config) = sidecar.config() else {
        return Vec::new();
    };
    let has_route = |path: &str| {
        decode_path(path).is_ok_and(|path| {
            config
                .route_for(&path, true)
                .is_some_and(|(_, route)| route.kind == RouteType::Probe)
        })
    };
    probed_paths(sidecar)
        .into_iter()
        .filter(|path| !has_route(path))
        .collect()
}

pub(super) fn probes(sidecar: &Sidecar<'_>) -> Vec<Finding> {
    let finding = |path| {
        let (message, fix) = (
            format!("enforce refuses the kubelet's probe of {path}"),
            format!("Add the route {{path: {path}, type: probe}}."),
        );
        Finding::new(Kind::ProbeWithoutRoute, sidecar.title(), message, fix)
            .breaking_if(sidecar.mode() == Some(Mode::Enforce))
    };
    probes_without_route(sidecar)
        .into_iter()
        .map(finding)
        .collect()
}

pub(super) fn unused(sidecar: &Sidecar<'_>, hooks: &[&Hook<'_>], facts: &Facts) -> Option<Finding> {
    // A webhook that registers itself has no hooks in its manifests.
    let config = sidecar
        .config()
        .filter(|_| facts.sees_all_hooks() && (facts.is_live || !hooks.is_empty()))?;
    let probed = probed_paths(sidecar);
    let is_called = |route: &&Route| {
        let mut seen = sidecar.statuses().flat_map(|(_, status)| &status.routes);
        probed.contains(&route.path)
            || hooks
                .iter()
                .any(|hook| config.route_for_review(&hook.path) == Some(route))
            || seen.any(|seen| seen.route == route.to_string() && seen.accepted > 0)
    };
    let unused: Vec<_> = config
        .routes
        .iter()
        .filter(|route| !is_called(route))
        .map(ToString::to_string)
        .collect();
    let (message, fix) = (
        format!("nothing calls {}", unused.join(", ")),
        "Look for a typing mistake, or remove a route that no hook will need.",
    );
    (!unused.is_empty()).then(|| Finding::new(Kind::UnusedRoute, sidecar.title(), message, fix))
}
