//! Whether rightful callers get in, and for how much longer.

use std::{collections::BTreeMap, time::Duration};

use webhook_auth_proxy_auth::Reason;
use webhook_auth_proxy_config::Mode;
use webhook_auth_proxy_status::{Caller, Credential, Lockout, Status, Time, Validity};

use crate::{
    doctor::{
        Facts,
        report::{Finding, Kind, RefusedCaller, State},
        sidecar::Sidecar,
    },
    manifest::Hook,
};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// A renewal takes a person, and a visit to every control plane node.
const NOTICE: Duration = Duration::from_secs(30 * 24 * 3600);
/// A refused address that stays silent for this long, while others are accepted, has been replaced.
const GONE: Duration = Duration::from_secs(600);

fn accepted<'a>(sidecar: &Sidecar<'a>) -> Vec<&'a Caller> {
    let statuses = sidecar.statuses();
    statuses.flat_map(|(_, status)| &status.callers).collect()
}

fn is_enforcing(status: &Status) -> bool {
    status.mode.parse().ok() == Some(Mode::Enforce)
}

/// The replica that refused a caller ends the lockout at its next call, but that call may go to another.
fn has_ended(lockout: &Lockout, own: &Status, sidecar: &Sidecar<'_>) -> bool {
    let refused = &lockout.latest;
    let shows_recovery = |status: &Status, caller: &Caller| {
        let mut routes = status
            .routes
            .iter()
            .filter(|route| route.last_accepted > Some(refused.last_seen));
        let wait = if caller.peer == refused.peer {
            Duration::ZERO
        } else {
            GONE
        };
        caller.last_accepted.0 > refused.last_seen.0 + wait
            && routes.any(|route| lockout.is_ended_by(&route.route, caller.credential))
    };
    let is_routed = own.routes.iter().any(|route| route.route == lockout.route);
    // One that cannot load its files may refuse what the others accept.
    let mut witnesses = sidecar
        .statuses()
        .filter(|(_, status)| own.reload_errors.is_empty() || std::ptr::eq(*status, own));
    !is_routed
        || witnesses.any(|(_, status)| {
            status
                .callers
                .iter()
                .any(|caller| shows_recovery(status, caller))
        })
}

/// Rightful callers that a replica refuses, or would, each with that replica's status.
pub(crate) fn locked_out<'a>(
    sidecar: &Sidecar<'a>,
    hooks: &[&Hook<'_>],
    facts: &Facts,
) -> Vec<(&'a Status, RefusedCaller)> {
    let accepted = accepted(sidecar);
    let mut found = Vec::new();
    for (pod, status) in sidecar.statuses() {
        for lockout in &status.locked_out {
            if !has_ended(lockout, status, sidecar) {
                found.push((
                    status,
                    RefusedCaller::new(pod, &lockout.route, &lockout.latest, facts),
                ));
            }
        }
        // An API server whose credential never counted is known only by its address.
        for route in &status.routes {
            if !hooks
                .iter()
                .any(|hook| sidecar.route_of(hook).as_ref() == Some(&route.route))
            {
                continue;
            }
            for refused in &route.would_refuse {
                let is_peer_back = accepted.iter().any(|caller| {
                    caller.peer == refused.peer && caller.last_accepted >= refused.last_seen
                });
                // An API server may have a credential for validating hooks, and none for mutating ones.
                let is_route_back = sidecar
                    .statuses()
                    .flat_map(|(_, status)| &status.routes)
                    .any(|seen| {
                        seen.route == route.route && seen.last_accepted >= Some(refused.last_seen)
                    });
                let is_for_all_routes = refused.reason == Reason::UntrustedCertificate.as_str();
                let is_accepted_since = (is_peer_back && (is_route_back || is_for_all_routes))
                    // The first release lists no callers.
                    || (status.callers.is_empty() && route.last_accepted >= Some(refused.last_seen));
                let lacks_credential = reason_of(&refused.reason).is_some_and(|reason| {
                    reason.status() == http::StatusCode::UNAUTHORIZED
                        // Through the aggregator, that is some user's call, from an API server's address.
                        || (reason == Reason::SubjectNotAllowed && status.aggregator.is_none())
                });
                if lacks_credential
                    && !is_accepted_since
                    && !refused.relayed
                    && facts.peers.is_only_an_api_server(refused.peer)
                {
                    found.push((
                        status,
                        RefusedCaller::new(pod, &route.route, refused, facts),
                    ));
                }
            }
        }
    }
    found
}

fn reason_of(name: &str) -> Option<Reason> {
    Reason::ALL
        .iter()
        .copied()
        .find(|reason| reason.as_str() == name)
}

pub(super) fn refusals(
    sidecar: &Sidecar<'_>,
    hooks: &[&Hook<'_>],
    facts: &Facts,
) -> Option<Finding> {
    let rightful = locked_out(sidecar, hooks, facts)
        .into_iter()
        .filter_map(|(status, caller)| is_enforcing(status).then_some(caller))
        .max_by_key(|caller| caller.latest.last_seen);
    if let Some(caller) = rightful {
        let message = format!("it refuses a rightful caller: {}", caller.describe());
        let fix = format!(
            "{} Until then, go back to observe. That caller's next accepted call ends this, also one for a write with --dry-run=server. If you shut it out on purpose, restart the pods.",
            reason_of(&caller.latest.reason).map_or("Read the sidecar's log.", Reason::fix)
        );
        return Some(
            Finding::new(Kind::CallerLockedOut, sidecar.title(), message, fix)
                .making(State::Broken),
        );
    }

    let latest = sidecar
        .refused_callers(facts.now - HOUR, facts)
        .into_iter()
        .filter(|caller| !caller.latest.forwarded)
        .max_by_key(|caller| caller.latest.last_seen)
        .filter(|_| sidecar.mode() == Some(Mode::Enforce))?;
    let message = format!(
        "it has turned callers away within the hour, among them {}",
        latest.describe()
    );
    let fix = "If that is an API server and it still fails, go back to observe. If not, it stopped an impostor.";
    Some(Finding::new(Kind::Refusing, sidecar.title(), message, fix))
}

/// Each address with the certificate that it showed last, to any replica.
fn current<'a>(sidecar: &Sidecar<'a>, credential: Credential) -> Vec<&'a Caller> {
    let mut callers = accepted(sidecar);
    callers.retain(|caller| caller.credential == credential);
    callers.sort_by_key(|caller| {
        (
            caller.last_accepted,
            caller.certificate.map(|own| own.not_after),
        )
    });
    let by_peer: BTreeMap<_, _> = callers
        .iter()
        .map(|caller| (caller.peer, *caller))
        .collect();
    // An API server that is left behind for a day has been replaced, and a credential that is has been given up.
    let newest = accepted(sidecar)
        .iter()
        .map(|caller| caller.last_accepted)
        .max();
    by_peer
        .into_values()
        .filter(|caller| newest.is_some_and(|newest| caller.last_accepted.0 + DAY > newest.0))
        .collect()
}

fn is_near_its_end(validity: Validity, facts: &Facts) -> bool {
    let lifetime = validity
        .not_after
        .0
        .duration_since(validity.not_before.0)
        .unwrap_or_default();
    validity.not_after.0 < facts.now + NOTICE.min(lifetime / 4)
}

pub(super) fn expiry(sidecar: &Sidecar<'_>, facts: &Facts) -> Vec<Finding> {
    let kinds = [
        (
            Credential::Certificate,
            "client certificate",
            "Renew it on every control plane node, as docs/renewal.md shows.",
        ),
        (
            Credential::Aggregator,
            "front-proxy certificate",
            "Renew it with the control plane's other certificates. With kubeadm, run `kubeadm certs renew front-proxy-client` on each node.",
        ),
    ];
    let mut findings = Vec::new();
    for (credential, name, fix) in kinds {
        let callers = current(sidecar, credential);
        let soonest = |part: fn(&Caller) -> Option<Validity>| {
            let near = callers
                .iter()
                .filter_map(|caller| Some((part(caller)?, caller.peer)));
            near.filter(|(validity, _)| is_near_its_end(*validity, facts))
                .map(|(validity, peer)| (validity.not_after, peer))
                .min()
        };
        let finding = |what: String, (end, peer): (Time, _), fix: &str| {
            let verb = if end.0 < facts.now {
                "expired"
            } else {
                "expires"
            };
            let message = format!(
                "{what} last shown by {} {verb} at {end}",
                facts.peers.describe(peer)
            );
            Finding::new(
                Kind::CallerCertificateExpiring,
                sidecar.title(),
                message,
                fix,
            )
        };
        if let Some(ending) = soonest(|caller| caller.certificate) {
            let have_all_expired = callers.iter().all(|caller| {
                caller
                    .certificate
                    .is_some_and(|own| own.not_after.0 < facts.now)
            });
            let breaks = have_all_expired && sidecar.mode() == Some(Mode::Enforce);
            findings.push(finding(format!("the {name}"), ending, fix).breaking_if(breaks));
        }
        if let Some(ending) = soonest(|caller| caller.ca) {
            let fix = "Replace the CA, as docs/renewal.md shows.";
            findings.push(finding(format!("the CA of the {name}"), ending, fix));
        }
    }
    findings
}
