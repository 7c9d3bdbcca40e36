//! Whether the routes fit what calls them.

use webhook_auth_proxy_config::{Config, Mode, Route, RouteType};

use crate::{
    doctor::{
        Facts,
        report::{Finding, Kind, State},
        sidecar::Sidecar,
    },
    inject::Recorded,
    manifest::{Hook, Scrape},
    profile::Profile,
};
use webhook_auth_proxy_auth::{Foreseen, HookCall, Refusal, foresee_hook, foresee_probe};

pub(crate) struct ForeseenRefusal {
    refusal: Refusal,
    /// Rules about tokens do not stop a caller that presents a client certificate.
    pub is_certain: bool,
}

/// How `enforce` would refuse the API server's call to this hook.
pub(crate) fn why_refused(hook: &Hook<'_>, config: &Config) -> Option<ForeseenRefusal> {
    let call = HookCall {
        path: &hook.path,
        audience: &hook.audience,
        configuration: hook.binding.map(|kind| (kind, hook.configuration())),
    };
    let (refusal, is_certain) = match foresee_hook(config, call).err()? {
        Foreseen::AnyCaller(refusal) => (refusal, true),
        Foreseen::Token(refusal) => (refusal, config.client_certificates.is_none()),
    };
    Some(ForeseenRefusal {
        refusal,
        is_certain,
    })
}

pub(super) fn refusal(hook: &Hook<'_>, sidecar: &Sidecar<'_>) -> Option<Finding> {
    let ForeseenRefusal {
        refusal: Refusal {
            reason,
            expected,
            received,
        },
        is_certain,
    } = why_refused(hook, sidecar.config()?)?;
    let route = sidecar.config()?.route_for_review(&hook.path);
    let is_closed_conversion = route.is_some_and(|route| {
        (route.kind == RouteType::Conversion || route.also_conversion)
            && !route.has_open_conversions
    });
    let finding = if hook.binding.is_some() || is_closed_conversion {
        let caller = if is_certain { "it" } else { "its token" };
        let message = format!(
            "enforce refuses {caller} as {reason}: expected {expected}, received {received}"
        );
        let fix = if hook.binding.is_none() && !hook.is_aggregated() {
            "Move it with `inject --aggregator on`, or take requireCredential off its route."
        } else {
            reason.fix()
        };
        Finding::new(Kind::HookRefused, hook.title(), message, fix)
    } else {
        let path = hook.aggregated_path().map_or(&*hook.path, |(_, path)| path);
        let message = "enforce refuses its conversions, so these resources cannot be read or listed in every version";
        // A second route for the very same path would not load.
        let fix = match route.filter(|route| route.kind == RouteType::Admission && !route.is_prefix)
        {
            Some(route) => format!("Add `alsoConversion: true` to the route {route}."),
            None => format!("Add the route {{path: {path}, type: conversion}}."),
        };
        Finding::new(Kind::ConversionWithoutRoute, hook.title(), message, fix)
    };
    Some(finding.breaking_if(is_certain && sidecar.mode() == Some(Mode::Enforce)))
}

/// Where an admission hook leads to such a sidecar, that hook's refusal says more.
pub(super) fn all_open(sidecar: &Sidecar<'_>, hooks: &[&Hook<'_>]) -> Option<Finding> {
    let routes = &sidecar.config()?.routes;
    if routes.iter().any(|route| route.requires_credential)
        || hooks.iter().any(|hook| hook.binding.is_some())
    {
        return None;
    }
    let finding = Finding::new(
        Kind::NothingProtected,
        sidecar.title(),
        "no route asks for a credential, so the sidecar covers no admission hook, and any pod can ask for a conversion",
        "Inject again with its admission hooks in the input, or with a --profile for those that it registers. Conversions get a credential with --aggregator on.",
    );
    Some(match sidecar.mode() {
        Some(Mode::Enforce) => finding.making(State::Unprotected),
        _ => finding,
    })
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
    probed_paths(sidecar)
        .into_iter()
        .filter(|path| foresee_probe(config, path).is_err())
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
    let scrapes = Scrape::all(&sidecar.pod, &facts.objects());
    let is_called = |route: &&Route| {
        let mut seen = sidecar.statuses().flat_map(|(_, status)| &status.routes);
        probed.contains(&route.path)
            || scrapes.iter().any(|scrape| scrape.path == route.path)
            || hooks
                .iter()
                .any(|hook| config.route_for_review(&hook.path) == Some(route))
            || seen.any(|seen| seen.route == route.to_string() && seen.accepted > 0)
    };
    // A product registers such hooks as it needs them, and would then be refused.
    let recorded = Recorded::on(sidecar.pod.owner).profiles;
    let profiles: Vec<_> = recorded
        .iter()
        .chain(Profile::built_in())
        .filter(|profile| {
            sidecar
                .pod
                .containers()
                .any(|container| profile.matches(container))
        })
        .collect();
    let unused: Vec<_> = config
        .routes
        .iter()
        .filter(|route| {
            !is_called(route) && !profiles.iter().any(|profile| profile.has_route(route))
        })
        .map(ToString::to_string)
        .collect();
    let (message, fix) = (
        format!("nothing calls {}", unused.join(", ")),
        "Look for a typing mistake, or remove a route that no hook will need.",
    );
    (!unused.is_empty()).then(|| Finding::new(Kind::UnusedRoute, sidecar.title(), message, fix))
}
