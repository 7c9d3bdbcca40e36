//! Whether an APIService leads to its sidecar, and whether the hooks that need it use it.

use webhook_auth_proxy_auth::Reason;
use webhook_auth_proxy_config::{Config, Mode};

use super::Reach;
use crate::{
    doctor::{
        Facts,
        api_service::ApiService,
        report::{Finding, Kind, State},
        sidecar::Sidecar,
    },
    manifest::Hook,
};

/// Discovery fails as the hooks do, and the namespace controller waits for discovery.
pub(super) fn outage(
    api_service: &ApiService<'_>,
    reach: &Reach<'_>,
    facts: &Facts,
) -> Option<Finding> {
    let (kind, why, mend) = match why_orphaned(api_service, reach, facts) {
        Some(why) => (
            Kind::ApiServiceOrphaned,
            why,
            "Bring the sidecar back, injected with --aggregator.",
        ),
        None => (
            Kind::ApiServiceUnavailable,
            format!("it is unavailable ({})", api_service.why_unavailable()?),
            "Get the webhook's pods ready, and reachable from the API server.",
        ),
    };
    let message = format!("no namespace in the cluster can finish deleting, since {why}");
    let fix = format!("{mend} {}", or_remove(api_service));
    Some(Finding::new(kind, api_service.title(), message, fix).making(State::Broken))
}

pub(super) fn or_remove(api_service: &ApiService<'_>) -> String {
    format!(
        "Or remove it: first move back every hook and conversion that uses it, or their calls fail; then `kubectl delete apiservice {}` frees namespace deletion.",
        api_service.name()
    )
}

fn why_orphaned(api_service: &ApiService<'_>, reach: &Reach<'_>, facts: &Facts) -> Option<String> {
    match reach {
        Reach::Missing(why) => return Some(why.clone()),
        // If it is available, what answers is a kind of workload that was not listed.
        Reach::Lost(why) if !facts.is_live || !api_service.is_available() => {
            return Some(why.clone());
        }
        _ => {}
    }
    if let Some(workload) = reach.without_sidecar().next() {
        return Some(format!(
            "its Service leads to {workload}, and to no sidecar there"
        ));
    }
    let group = api_service.group;
    let unaware = reach
        .sidecars()
        .find(|sidecar| sidecar.config().is_some() && !sidecar.serves(group))?;
    Some(format!(
        "the configuration of {} has no `aggregator` with the group {group}",
        unaware.title()
    ))
}

pub(super) fn unverified(api_service: &ApiService<'_>) -> Option<Finding> {
    let message = "with insecureSkipTLSVerify, whoever takes the Service's address gets the reviews and decides them";
    let fix = "Remove insecureSkipTLSVerify, and give it the caBundle that the hooks had.";
    api_service.skips_verification().then(|| {
        Finding::new(
            Kind::ApiServiceUnverified,
            api_service.title(),
            message,
            fix,
        )
    })
}

/// Whether this is a direct hook, and the sidecar takes neither tokens nor client certificates.
pub(crate) fn has_no_credential(hook: &Hook<'_>, config: &Config) -> bool {
    needs_token(hook, config) && config.issuers.is_empty()
}

/// Whether this is a direct hook, and the sidecar takes certificates only through the aggregator.
pub(crate) fn needs_token(hook: &Hook<'_>, config: &Config) -> bool {
    hook.binding.is_some()
        && !hook.is_aggregated()
        && config.aggregator.is_some()
        && config.client_certificates.is_none()
}

pub(super) fn still_direct(hook: &Hook<'_>, sidecar: &Sidecar<'_>) -> Option<Finding> {
    let config = sidecar.config()?;
    if sidecar.mode() != Some(Mode::Enforce) || !needs_token(hook, config) {
        return None;
    }
    let is_certain = has_no_credential(hook, config);
    let message = if is_certain {
        "it calls the sidecar directly, and enforce takes calls only through the aggregator"
    } else if gets_tokens(hook, sidecar) {
        return None;
    } else {
        "it calls the sidecar directly, so enforce refuses it unless the API server sends a token"
    };
    let fix =
        "Inject again with --aggregator on, or with --mode observe until the hooks have moved.";
    Some(Finding::new(Kind::HookStillDirect, hook.title(), message, fix).breaking_if(is_certain))
}

/// Whether its route has accepted a call since the last one that came without a token.
fn gets_tokens(hook: &Hook<'_>, sidecar: &Sidecar<'_>) -> bool {
    let Some(route) = sidecar
        .config()
        .and_then(|config| config.route_for_review(&hook.path))
    else {
        return false;
    };
    let seen: Vec<_> = sidecar
        .statuses()
        .flat_map(|(_, status)| &status.routes)
        .filter(|seen| seen.route == route.to_string())
        .collect();
    let last_accepted = seen.iter().filter_map(|seen| seen.last_accepted).max();
    let last_without = seen
        .iter()
        .flat_map(|seen| &seen.would_refuse)
        .filter(|refused| refused.reason == Reason::MissingToken.to_string() && !refused.relayed)
        .map(|refused| refused.last_seen)
        .max();
    last_accepted > last_without
}
