//! Whether an APIService leads to its sidecar, and whether the API server has a way in.

use std::time::UNIX_EPOCH;

use webhook_auth_proxy_auth::Reason;
use webhook_auth_proxy_config::{Aggregator, Config};

use super::{evidence::Fronted, reach::Reach};
use crate::{
    cluster::{ApiService, Hook},
    diagnostic::{Diagnostic, Problem, State},
    manifest::Object,
};

/// Discovery fails as the hooks do, and the namespace controller waits for discovery.
pub(super) fn outage(
    api_service: &ApiService<'_>,
    reach: &Reach<'_>,
    is_live: bool,
) -> Option<Diagnostic> {
    let problem = match why_orphaned(api_service, reach, is_live) {
        Some(why) => Problem::ApiServiceOrphaned {
            name: api_service.name(),
            why,
        },
        None => Problem::ApiServiceUnavailable {
            why: api_service.why_unavailable()?,
        },
    };
    Some(problem.about(api_service.title()).making(State::Broken))
}

fn why_orphaned(api_service: &ApiService<'_>, reach: &Reach<'_>, is_live: bool) -> Option<String> {
    match reach {
        Reach::Missing(why) => return Some(why.clone()),
        // If it is available, what answers is a kind of workload that was not listed.
        Reach::Lost(why) if !is_live || !api_service.is_available() => {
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

pub(super) fn unverified(api_service: &ApiService<'_>) -> Option<Diagnostic> {
    api_service
        .skips_verification()
        .then(|| Problem::ApiServiceUnverified {}.about(api_service.title()))
}

/// Whether this is a direct hook, and the sidecar takes no client certificate of an API server's own.
pub(super) fn needs_token(hook: &Hook<'_>, config: &Config) -> bool {
    hook.binding.is_some() && !hook.is_aggregated() && config.client_certificates.is_none()
}

/// The same, and it takes no token either.
pub(super) fn has_no_credential(hook: &Hook<'_>, config: &Config) -> bool {
    needs_token(hook, config) && config.issuers.is_empty()
}

pub(super) fn still_direct(hook: &Hook<'_>, fronted: &Fronted<'_>) -> Option<Diagnostic> {
    let config = fronted
        .config()
        .filter(|config| config.aggregator.is_some())?;
    if !fronted.enforces() || !needs_token(hook, config) || gets_tokens(hook, fronted) {
        return None;
    }
    // A cluster that needed the aggregator sends no tokens.
    let is_certain = fronted.is_live() || has_no_credential(hook, config);
    let found = Problem::HookStillDirect {}.about(hook.title());
    Some(
        found
            .making(State::Unproved)
            .making_if(is_certain, State::Broken),
    )
}

/// Whether its route has accepted a token since the last call that came without one.
fn gets_tokens(hook: &Hook<'_>, fronted: &Fronted<'_>) -> bool {
    let Some(route) = fronted.sidecar.route_for(hook).map(ToString::to_string) else {
        return false;
    };
    let seen = || fronted.seen_routes().filter(|seen| seen.route == route);
    let with_token = seen()
        .filter(|seen| seen.credential != Some(webhook_auth_proxy_status::Credential::Aggregator));
    let refused = seen().flat_map(|seen| &seen.would_refuse);
    let without = refused
        .filter(|refused| refused.reason == Reason::MissingToken.as_str() && !refused.relayed);
    with_token.filter_map(|seen| seen.last_accepted).max()
        > without.map(|refused| refused.last_seen).max()
}

/// A sidecar that refuses everyone looks just like one that has had no call yet. Each comes with the hooks that it is about.
pub(super) fn untried<'a>(fronted: &Fronted<'a>) -> Vec<(Diagnostic, Vec<&'a Hook<'a>>)> {
    let Some(config) = fronted.config().filter(|_| fronted.enforces()) else {
        return Vec::new();
    };
    let is_shown = fronted.credentials_shown(UNIX_EPOCH);
    // Discovery comes with the same certificate, by the same way.
    let mut aggregators = fronted
        .sidecar
        .statuses()
        .filter_map(|(_, status)| status.aggregator.as_ref());
    let is_discovered = aggregators.any(|aggregator| aggregator.last_verified.is_some());
    let untried = fronted.admission_hooks().filter(|hook| {
        // A hook without rules is never called, but a controller may add some to what manifests say.
        let may_be_called = !fronted.is_live() || hook.has_rules();
        let is_tried = is_shown(hook) || (hook.is_aggregated() && is_discovered);
        may_be_called && !is_tried
    });
    let (mut tokens_only, mut unseen): (Vec<_>, Vec<_>) =
        untried.partition(|hook| needs_token(hook, config));
    // The others are `hook_still_direct`, and that nothing was heard is a caveat already.
    tokens_only.retain(|_| config.aggregator.is_none());
    unseen.retain(|_| fronted.sidecar.statuses().next().is_some());

    let about = |hooks: Vec<&'a Hook<'a>>, problem: fn(String) -> Problem| {
        let named = match hooks[..] {
            [] => return None,
            [only] => only.name().to_owned(),
            [first, ..] => format!("{} and {} more", first.name(), hooks.len() - 1),
        };
        Some((
            problem(named)
                .about(fronted.sidecar.title())
                .making(State::Unproved),
            hooks,
        ))
    };
    let tokens_only = about(tokens_only, |hooks| Problem::TokensOnly { hooks });
    tokens_only
        .into_iter()
        .chain(about(unseen, |hooks| Problem::CredentialUnseen { hooks }))
        .collect()
}

pub(super) fn servers_shut_out(hook: &Hook<'_>, fronted: &Fronted<'_>) -> Vec<Diagnostic> {
    let aggregator = fronted
        .config()
        .and_then(|config| config.aggregator.as_ref());
    let Some(aggregator) = aggregator.filter(|_| hook.is_aggregated()) else {
        return Vec::new();
    };
    let is_let_in = |group: &str| {
        let mut others = aggregator
            .callers
            .iter()
            .filter(|caller| caller.user != Aggregator::API_SERVER);
        hook.bundle().text().is_empty()
            && others.any(|caller| {
                caller
                    .api_groups
                    .iter()
                    .any(|own| own == group || own == "*")
            })
    };
    let shut_out = fronted
        .cluster
        .aggregated_servers_for(hook)
        .filter(|server| !is_let_in(server.group));
    shut_out
        .map(|server| {
            Problem::AggregatedServerShutOut {
                group: server.group.to_owned(),
            }
            .about(hook.title())
        })
        .collect()
}
