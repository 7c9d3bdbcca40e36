//! The engine's second stage, with the two things that it cannot do: wait for keys, and count connections.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use webhook_auth_proxy_auth::{Authenticated, Reason, Refusal, Routed, Trail};

use super::exchange::Exchange;
use crate::keyring::COOLDOWN;

/// How long a call waits on a fetch, for a key that its issuer may just have published.
const KEY_WAIT: Duration = Duration::from_secs(2);

type Verdict<'a> = Result<Authenticated<'a>, Refusal>;

pub(super) async fn authenticate<'a>(
    call: &Exchange<'_>,
    routed: &Routed<'a>,
    trail: &mut Trail,
) -> Verdict<'a> {
    let mut verdict = with_known_keys(call, routed, trail);
    if lacks_key(&verdict) && trail.claimed_issuer.is_some() {
        verdict = Box::pin(with_fresh_keys(call, routed, verdict, trail)).await;
    }
    let authenticated = verdict?;
    if authenticated.principal().is_some() {
        claim_slot(call)?;
    }
    Ok(authenticated)
}

fn with_known_keys<'a>(call: &Exchange<'_>, routed: &Routed<'a>, trail: &mut Trail) -> Verdict<'a> {
    call.with_trust(|trust| routed.authenticate(&call.peer.certificate, trust, trail))
}

/// `observe` starts the fetch but never waits for it. Only a connection that has shown a credential before
/// also waits out a cooldown, so that invented keys are refused at once and cannot fail the API server's calls.
async fn with_fresh_keys<'a>(
    call: &Exchange<'_>,
    routed: &Routed<'a>,
    mut verdict: Verdict<'a>,
    trail: &mut Trail,
) -> Verdict<'a> {
    let issuer = trail.claimed_issuer.clone().unwrap_or_default();
    let is_known = call.peer.slot.is_authenticated();
    let patience = if is_known {
        COOLDOWN + KEY_WAIT
    } else {
        KEY_WAIT
    };
    let until = call.deadline.min(Instant::now() + patience);
    loop {
        let mut refreshes = call.snapshot.keyring.refresh(&issuer);
        refreshes.retain(|refresh| is_known || !refresh.is_put_off);
        if !call.is_enforcing() || refreshes.is_empty() {
            return verdict;
        }
        let may_miss_the_key = refreshes.iter().any(|refresh| refresh.was_running);
        for refresh in refreshes {
            let is_late = timeout_at(until, refresh.finished()).await.is_err();
            verdict = with_known_keys(call, routed, trail);
            if is_late || !lacks_key(&verdict) {
                return verdict;
            }
        }
        if !may_miss_the_key {
            return verdict;
        }
    }
}

fn lacks_key(verdict: &Verdict<'_>) -> bool {
    let Err(refusal) = verdict else { return false };
    matches!(
        refusal.reason,
        Reason::UnknownKey | Reason::KeysUnavailable | Reason::UnknownIssuer
    )
}

fn claim_slot(call: &Exchange<'_>) -> Result<(), Refusal> {
    let limit = call.snapshot.config.limits.max_connections;
    if call.peer.slot.mark_authenticated(limit) || !call.is_enforcing() {
        return Ok(());
    }
    Err(Refusal::new(
        Reason::Overloaded,
        format!("at most {limit} connections"),
        "one more",
    ))
}
