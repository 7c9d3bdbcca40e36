//! Is it safe to enforce? Only traffic can say yes, and only if every replica has been heard.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use humantime::format_duration;
use webhook_auth_proxy_config::{Config, Mode, RouteType};
use webhook_auth_proxy_status::{self as status, Credential};

use super::{
    Facts,
    exercise::write_for,
    report::{Enforcement, Verdict},
    rules::{has_no_credential, locked_out, needs_token, probes_without_route, why_refused},
    sidecar::Sidecar,
};
use crate::manifest::{Hook, Object};

pub(super) fn judge(
    sidecar: &Sidecar<'_>,
    hooks: &[&Hook<'_>],
    facts: &Facts,
    since: Duration,
) -> Option<Enforcement> {
    if sidecar.mode() == Some(Mode::Enforce) {
        return None;
    }
    let start = start_of(since, facts);
    let would_refuse = sidecar.refused_callers(start, facts);
    let mut certain: Vec<_> = probes_without_route(sidecar)
        .iter()
        .map(|path| format!("the probe of {path} would be refused"))
        .collect();
    if let Some(config) = sidecar.config() {
        let refused = hooks.iter().filter(|hook| {
            has_no_credential(hook, config)
                || why_refused(hook, config).is_some_and(|refusal| refusal.is_certain)
        });
        certain.extend(refused.map(|hook| format!("{} would be refused", hook.title())));
    }
    // However long ago that was, nothing has shown it to be mended.
    for (_, caller) in locked_out(sidecar, hooks, facts) {
        certain.push(format!(
            "the rightful caller at {} would be refused as {}",
            facts.peers.describe(caller.latest.peer),
            caller.latest.reason
        ));
    }
    certain.extend(lost_headers(sidecar, start));
    certain.dedup();
    let doubts = doubts(sidecar, hooks, facts, since);
    let (verdict, because) = if !certain.is_empty() {
        (Verdict::Unsafe, certain)
    } else if !would_refuse.is_empty() {
        (
            Verdict::Unsafe,
            vec![about_refusals(sidecar, hooks, start, since)],
        )
    } else if !doubts.is_empty() {
        (Verdict::Unknown, doubts)
    } else {
        let youngest = sidecar
            .statuses()
            .map(|(_, status)| status.started_at)
            .max()?;
        let because = format!(
            "the credential of every route in use has been verified, and no call would have been refused; the youngest replica has watched since {youngest}"
        );
        let mut because = vec![because];
        because.extend(taken_on_trust(sidecar, hooks, start));
        (Verdict::Safe, because)
    };
    Some(Enforcement {
        workload: sidecar.title(),
        verdict,
        because,
        would_refuse,
    })
}

/// The webhook gets them in `observe`, and may rely on them.
fn lost_headers(sidecar: &Sidecar<'_>, start: SystemTime) -> Vec<String> {
    let listed = sidecar
        .config()
        .map_or(&[][..], |config| &config.forward_headers);
    let routes = sidecar.statuses().flat_map(|(_, status)| &status.routes);
    let lost: BTreeSet<_> = routes
        .flat_map(|route| &route.dropped_headers)
        .filter(|header| header.verified && header.last_seen.0 >= start)
        .map(|header| header.name.as_str())
        .filter(|name| listed.iter().all(|listed| listed != name))
        .collect();
    let line = |name| {
        format!(
            "a rightful caller sends the header {name}, which enforce would drop; add it to forwardHeaders"
        )
    };
    lost.into_iter().map(line).collect()
}

/// More traffic could not settle these, so they are said and do not stand in the way of `safe`.
fn taken_on_trust(sidecar: &Sidecar<'_>, hooks: &[&Hook<'_>], start: SystemTime) -> Vec<String> {
    let unshown = hooks.iter().filter(|hook| {
        let route = sidecar.route_of(hook);
        hook.has_rules()
            && route.is_some_and(|route| accepted_on(&route, sidecar, start).next().is_some())
            && !has_shown_credential(hook, hooks, sidecar, start)
    });
    let line = |hook: &&Hook<'_>| {
        format!(
            "but {} shares its route with a hook that has another credential, so the calls may all have been that one's; make a write that it reviews, and enforce only if this still says safe",
            hook.title()
        )
    };
    unshown.map(line).collect()
}

pub(super) fn start_of(since: Duration, facts: &Facts) -> SystemTime {
    let start = facts.now.checked_sub(since);
    start.unwrap_or(SystemTime::UNIX_EPOCH)
}

/// In the middle of a rollout the API server's own calls are among them, and look like an impostor's.
fn about_refusals(
    sidecar: &Sidecar<'_>,
    hooks: &[&Hook<'_>],
    start: SystemTime,
    since: Duration,
) -> String {
    let awaits_the_move = |hook: &&Hook<'_>| {
        sidecar
            .config()
            .is_some_and(|config| needs_token(hook, config))
            && !has_shown_credential(hook, hooks, sidecar, start)
    };
    if hooks.iter().any(awaits_the_move) {
        return "not all of its hooks have moved to the aggregator, and until they do the API server's own calls count as refused".into();
    }
    format!(
        "if the calls below are the API server's, it needs a credential; once it has one, they stop counting when they are older than --since, which is {}",
        format_duration(since)
    )
}

fn doubts(
    sidecar: &Sidecar<'_>,
    hooks: &[&Hook<'_>],
    facts: &Facts,
    since: Duration,
) -> Vec<String> {
    if !facts.is_live {
        return vec!["manifests show no traffic; run doctor against the cluster".into()];
    }
    let (Some(config), false) = (sidecar.config(), sidecar.replicas.is_empty()) else {
        return vec!["its configuration or its running pods were not seen".into()];
    };
    let unheard = sidecar.replicas.iter().filter(|replica| {
        replica
            .status
            .is_none_or(|status| status.reload_errors.contains_key("config"))
    });
    let mut doubts: Vec<_> = unheard
        .map(|replica| {
            format!(
                "{} was not heard from, or runs another configuration",
                replica.pod.name()
            )
        })
        .collect();

    let start = start_of(since, facts);
    let admission = config
        .routes
        .iter()
        .filter(|route| route.kind == RouteType::Admission);
    for name in admission.map(ToString::to_string) {
        if accepted_on(&name, sidecar, start).next().is_some() {
            continue;
        }
        let silent = format!(
            "no replica that answered remembers a call to {name} in the last {}",
            format_duration(since)
        );
        let no_example = "a write with --dry-run=server makes one";
        if !facts.sees_all_hooks() || hooks.is_empty() {
            doubts.push(format!("{silent}; {no_example}"));
            continue;
        }
        // A hook without rules is never called.
        let unproved = hooks.iter().filter(|hook| {
            sidecar.route_of(hook).as_ref() == Some(&name)
                && hook.has_rules()
                && !is_proved_by_another(hook, hooks, sidecar, config, start)
        });
        doubts.extend(unproved.map(|hook| match write_for(hook, facts) {
            Some(write) => format!("{silent}; to call {}, run {write}", hook.title()),
            None => format!("{silent}; {no_example}"),
        }));
    }
    doubts
}

/// Whether a call since `start` shows that the API server has a credential for this hook.
pub(super) fn has_shown_credential(
    hook: &Hook<'_>,
    hooks: &[&Hook<'_>],
    sidecar: &Sidecar<'_>,
    start: SystemTime,
) -> bool {
    let (Some(config), Some(route)) = (sidecar.config(), sidecar.route_of(hook)) else {
        return false;
    };
    // A route's counts do not tell its hooks apart. An API server that sends tokens sends them to all.
    let mut neighbours = hooks
        .iter()
        .filter(|other| sidecar.route_of(other).as_ref() == Some(&route));
    let has_one_credential =
        neighbours.all(|other| !other.has_rules() || shares_credential(hook, other));
    accepted_on(&route, sidecar, start)
        .any(|seen| has_one_credential || seen.credential == Some(Credential::Token))
        || is_proved_by_another(hook, hooks, sidecar, config, start)
}

/// An API server has one certificate for all hooks of a host and kind, and one for the aggregator.
fn shares_credential(hook: &Hook<'_>, other: &Hook<'_>) -> bool {
    other.origin == hook.origin && (hook.is_aggregated() || other.binding == hook.binding)
}

/// The route's entry at each replica that has accepted a call on it since `start`.
fn accepted_on<'a>(
    name: &str,
    sidecar: &Sidecar<'a>,
    start: SystemTime,
) -> impl Iterator<Item = &'a status::Route> {
    let routes = sidecar.statuses().flat_map(|(_, status)| &status.routes);
    routes.filter(move |seen| {
        seen.route == name
            && seen.kind.as_deref() == Some("admission")
            && seen.last_accepted.is_some_and(|at| at.0 >= start)
    })
}

/// By a certificate that the two share. A token proves only its own audience.
fn is_proved_by_another(
    hook: &Hook<'_>,
    hooks: &[&Hook<'_>],
    sidecar: &Sidecar<'_>,
    config: &Config,
    start: SystemTime,
) -> bool {
    let credential = if hook.is_aggregated() {
        Credential::Aggregator
    } else {
        Credential::Certificate
    };
    let subjects = config
        .route_for_review(&hook.path)
        .and_then(|route| route.subjects.as_ref());
    let mut routes = hooks
        .iter()
        .filter_map(|other| config.route_for_review(&other.path));
    routes.any(|route| {
        let mut its_hooks = hooks
            .iter()
            .filter(|other| config.route_for_review(&other.path) == Some(route));
        its_hooks.all(|other| shares_credential(hook, other))
            && (subjects.is_none() || subjects == route.subjects.as_ref())
            && accepted_on(&route.to_string(), sidecar, start)
                .any(|seen| seen.credential == Some(credential))
    })
}
