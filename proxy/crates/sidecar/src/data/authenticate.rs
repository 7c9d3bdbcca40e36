//! The engine's second stage, with the two things that it cannot do: wait for keys, and count connections.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use webhook_auth_proxy_auth::{Authenticated, Reason, Refusal, Routed, Trail};

use super::{exchange::Exchange, record::Record};
use crate::keyring::COOLDOWN;

/// How long a call waits on a fetch, for a key that its issuer may just have published.
const KEY_WAIT: Duration = Duration::from_secs(2);
/// `observe` must not use up a hook's timeout, which can be one second. Most fetches are done well within this.
const OBSERVE_KEY_WAIT: Duration = Duration::from_millis(250);

type Verdict<'a> = Result<Authenticated<'a>, Refusal>;

pub(super) async fn authenticate<'a>(
    call: &Exchange<'_>,
    routed: &Routed<'a>,
    record: &mut Record,
) -> Verdict<'a> {
    let mut verdict = with_known_keys(call, routed, &mut record.trail);
    if lacks_key(&verdict) && record.trail.claimed_issuer.is_some() {
        verdict = Box::pin(with_fresh_keys(call, routed, record)).await;
    }
    let authenticated = verdict?;
    let limit = call.snapshot.config.limits.max_connections;
    if let Some(principal) = authenticated.principal()
        && !call.peer.slot.mark_authenticated(principal.caller(), limit)
    {
        return Err(Refusal::new(
            Reason::Overloaded,
            format!("at most {limit} connections"),
            "one more",
        ));
    }
    Ok(authenticated)
}

fn with_known_keys<'a>(call: &Exchange<'_>, routed: &Routed<'a>, trail: &mut Trail) -> Verdict<'a> {
    call.with_trust(|trust| routed.authenticate(&call.peer.certificate, trust, trail))
}

/// Only a connection that has shown a credential before also waits out a cooldown, so that invented keys
/// are refused at once and cannot fail the API server's calls.
async fn with_fresh_keys<'a>(
    call: &Exchange<'_>,
    routed: &Routed<'a>,
    record: &mut Record,
) -> Verdict<'a> {
    let issuer = record.trail.claimed_issuer.clone().unwrap_or_default();
    let is_known = call.peer.slot.is_authenticated();
    let patience = match (call.is_enforcing(), is_known) {
        (true, true) => COOLDOWN + KEY_WAIT,
        (true, false) => KEY_WAIT,
        (false, _) => OBSERVE_KEY_WAIT,
    };
    let until = call.last_moment_to_answer().min(Instant::now() + patience);
    loop {
        let mut refreshes = call.snapshot.keyring.refresh(&issuer);
        refreshes.retain(|refresh| is_known || !refresh.is_put_off);
        let may_miss_the_key = refreshes.iter().any(|refresh| refresh.was_running);
        for refresh in refreshes {
            let is_late = timeout_at(until, refresh.finished()).await.is_err();
            let verdict = with_known_keys(call, routed, &mut record.trail);
            if !lacks_key(&verdict) {
                return verdict;
            }
            if is_late {
                // Nothing is known against this token yet, so the caller should try again.
                record.left_undecided();
                let expected = format!("the keys of {issuer}");
                return Err(Refusal::new(
                    Reason::KeysUnavailable,
                    expected,
                    "a fetch that has not finished",
                ));
            }
        }
        if !may_miss_the_key {
            // Also with nothing to wait for: a fetch may have ended just after the keys were first read.
            return with_known_keys(call, routed, &mut record.trail);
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
