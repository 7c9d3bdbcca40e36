//! A request's path: judge it, then forward it or refuse it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::{Request, request::Parts};
use hyper::body::{Body, Incoming};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use webhook_auth_proxy_config::{Mode, RouteType};

use super::{
    answer,
    answer::Answer,
    body::{Allowance, RequestBody},
    budget::SMALL,
    connection::Peer,
    deadline::callers_timeout,
    record::Record,
    seats::Standing,
    upstream,
};
use crate::{
    Process,
    control::{keys::COOLDOWN, reload::Snapshot},
};
use webhook_auth_proxy_auth::{Call, Caller, Keys, Proof, Reason, Refusal, Trail};

/// How long a call waits on a fetch, for a key that its issuer may just have published.
const KEY_WAIT: Duration = Duration::from_secs(2);

pub(crate) async fn handle(process: &Process, peer: &Peer, request: Request<Incoming>) -> Answer {
    let (snapshot, _busy) = (process.snapshot.load_full(), peer.seat.busy());
    let (head, body) = request.into_parts();
    let mut body = RequestBody::arriving(body);
    let mut record = Record::begin(&snapshot, &head, peer.seat.peer);
    let deadline = record.started + callers_timeout(&head.uri);
    let judge = Judge {
        snapshot: &snapshot,
        peer,
        deadline,
    };

    let verdict = judge.request(&head, &mut body, &mut record).await;
    if body.is_cut_short {
        return answer::error(Reason::MalformedReview, false);
    }
    let proof = verdict.or_else(|refusal| {
        let Some(unverified) = Proof::unverified(&snapshot.config) else {
            return Err(refusal);
        };
        peer.seat
            .promote(Standing::Observed, snapshot.config.limits.max_connections);
        record.would_refuse(refusal);
        Ok(unverified)
    });
    let mut answer = match proof {
        Ok(proof) => {
            record.forwarding(&proof);
            let request = upstream::Outbound::new(&head, proof, body, &snapshot.config);
            upstream::send(snapshot.upstream.as_ref(), request, deadline)
                .await
                .map_or_else(
                    |failure| {
                        record.failed(failure.refusal.clone());
                        answer::error(failure.refusal.reason, failure.was_sent)
                    },
                    answer::relay,
                )
        }
        Err(refusal) => {
            let reason = refusal.reason;
            record.refused(refusal);
            Box::pin(answer::refusal(
                reason,
                record.route,
                body,
                &mut record.trail,
            ))
            .await
        }
    };
    if process.lifecycle.is_draining() {
        answer::close_after(&mut answer);
    }
    record.answered(answer.status());
    answer
}

struct Judge<'a> {
    snapshot: &'a Snapshot,
    peer: &'a Peer,
    deadline: Instant,
}

impl<'a> Judge<'a> {
    async fn request(
        &self,
        head: &'a Parts,
        body: &mut RequestBody,
        record: &mut Record<'a>,
    ) -> Result<Proof, Refusal> {
        let config = &self.snapshot.config;
        let call = Call::new(config, head, &mut record.trail)?;
        record.routed(&call);
        let trail = &mut record.trail;
        match call.route().kind {
            RouteType::Probe => call.probe(!body.is_end_stream(), trail),
            RouteType::Conversion => {
                let conversion = call.conversion(trail)?;
                let bytes = body.read(&self.allowance(RouteType::Conversion)).await?;
                skim(bytes, trail, move |bytes, trail| {
                    conversion.admit(bytes, trail)
                })
                .await
            }
            RouteType::Admission => {
                let caller = match self.authenticate(&call, trail) {
                    Err(refusal) if lacks_key(&refusal) => {
                        Box::pin(self.retry_with_fresh_keys(&call, refusal, trail)).await
                    }
                    result => result,
                }?;
                self.take_seat()?;
                let bytes = body.read(&self.allowance(RouteType::Admission)).await?;
                let config = Arc::clone(config);
                skim(bytes, trail, move |bytes, trail| {
                    caller.admit(bytes, &config, trail)
                })
                .await
            }
        }
    }

    fn authenticate(&self, call: &Call<'_>, trail: &mut Trail) -> Result<Caller, Refusal> {
        let Snapshot {
            config,
            keyring,
            client_trust,
            ..
        } = self.snapshot;
        let keys = Keys {
            sets: &keyring.sets(),
            max_age: config.limits.max_key_age,
            now: SystemTime::now(),
        };
        call.authenticate(
            &keys,
            || self.peer.certificate.verdict(client_trust.as_ref()),
            trail,
        )
    }

    /// `observe` starts the fetch but never waits for it. Only a connection that has shown a credential before
    /// also waits out a cooldown, so that invented keys are refused at once and cannot fail the API server's calls.
    async fn retry_with_fresh_keys(
        &self,
        call: &Call<'_>,
        first: Refusal,
        trail: &mut Trail,
    ) -> Result<Caller, Refusal> {
        let issuer = trail.claimed_issuer.clone().unwrap_or_default();
        let is_known = self.peer.seat.standing() == Standing::Known;
        let until = self.deadline.min(
            Instant::now()
                + if is_known {
                    COOLDOWN + KEY_WAIT
                } else {
                    KEY_WAIT
                },
        );
        let mut verdict = Err(first);
        loop {
            let mut refreshes = self.snapshot.keyring.refresh(&issuer);
            refreshes.retain(|refresh| is_known || !refresh.is_put_off);
            let may_miss_the_key = refreshes.iter().any(|refresh| refresh.was_running);
            if !self.is_enforcing() || refreshes.is_empty() {
                return verdict;
            }
            for refresh in refreshes {
                let is_late = timeout_at(until, refresh.finished()).await.is_err();
                verdict = self.authenticate(call, trail);
                if is_late || !verdict.as_ref().is_err_and(lacks_key) {
                    return verdict;
                }
            }
            if !may_miss_the_key {
                return verdict;
            }
        }
    }

    fn take_seat(&self) -> Result<(), Refusal> {
        let limit = self.snapshot.config.limits.max_connections;
        if self.peer.seat.promote(Standing::Known, limit) || !self.is_enforcing() {
            return Ok(());
        }
        Err(Refusal::new(
            Reason::Overloaded,
            format!("at most {limit} connections"),
            "one more",
        ))
    }

    fn allowance(&self, kind: RouteType) -> Allowance<'a> {
        let Snapshot {
            config,
            admission_budget,
            conversion_budget,
            ..
        } = self.snapshot;
        let (limits, is_anonymous) = (&config.limits, kind == RouteType::Conversion);
        Allowance {
            max_size: if is_anonymous {
                limits.max_conversion_size
            } else {
                limits.max_body_size
            },
            budget: if is_anonymous {
                conversion_budget
            } else {
                admission_budget
            },
            waits_for_budget: self.is_enforcing(),
            is_anonymous,
            body_timeout: limits.body_timeout,
            deadline: self.deadline,
        }
    }

    fn is_enforcing(&self) -> bool {
        self.snapshot.config.mode == Mode::Enforce
    }
}

fn lacks_key(refusal: &Refusal) -> bool {
    matches!(
        refusal.reason,
        Reason::UnknownKey | Reason::KeysUnavailable | Reason::UnknownIssuer
    )
}

/// Megabytes take milliseconds, so they are checked on another thread while small calls go on.
async fn skim(
    bytes: Bytes,
    trail: &mut Trail,
    check: impl FnOnce(Bytes, &mut Trail) -> Result<Proof, Refusal> + Send + 'static,
) -> Result<Proof, Refusal> {
    if bytes.len() <= SMALL {
        return check(bytes, trail);
    }
    static THREADS: Semaphore = Semaphore::const_new(4);
    let (thread, mut lent) = (THREADS.acquire().await, std::mem::take(trail));
    let done = tokio::task::spawn_blocking(move || (check(bytes, &mut lent), lent, thread)).await;
    let verdict;
    (verdict, *trail, _) =
        done.map_err(|error| Refusal::new(Reason::Overloaded, "a finished check", error))?;
    verdict
}
