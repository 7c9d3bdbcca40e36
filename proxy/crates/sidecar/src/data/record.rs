//! Exactly one outcome for each request, also when the caller hangs up halfway.

use std::net::IpAddr;

use http::{StatusCode, request::Parts};
use tokio::time::Instant;
use webhook_auth_proxy_config::Route;

use super::process::Snapshot;
use crate::{
    telemetry::log::{Permit, Throttle},
    traffic::{Outcome, RouteTraffic},
};
use webhook_auth_proxy_auth::{Grounds, Reason, Refusal, Routed, Trail, clip};

/// For each reason, one for callers with a verified name and one for all others.
static THROTTLES: [[Throttle; 2]; Reason::ALL.len()] =
    [const { [const { Throttle::new() }; 2] }; Reason::ALL.len()];

/// Written when it is dropped.
pub(crate) struct Record<'a> {
    pub started: Instant,
    pub trail: Trail,
    pub route: Option<&'a Route>,
    snapshot: &'a Snapshot,
    traffic: &'a RouteTraffic,
    head: &'a Parts,
    peer: IpAddr,
    outcome: Outcome,
    refusal: Option<Refusal>,
    status: Option<StatusCode>,
}

impl<'a> Record<'a> {
    pub(crate) fn begin(snapshot: &'a Snapshot, head: &'a Parts, peer: IpAddr) -> Self {
        Self {
            started: Instant::now(),
            trail: Trail::default(),
            route: None,
            snapshot,
            traffic: &snapshot.traffic.unrouted,
            head,
            peer,
            outcome: Outcome::Abandoned,
            refusal: None,
            status: None,
        }
    }

    pub(crate) fn routed(&mut self, call: &Routed<'a>) {
        self.route = Some(call.route());
        self.traffic = &self.snapshot.traffic.routes[call.route_index()];
    }

    pub(crate) fn forwarding(&mut self, grounds: Grounds) {
        self.outcome = match grounds {
            Grounds::Verified => Outcome::Verified,
            Grounds::Exempt => Outcome::Exempt,
            Grounds::Unverified => return,
        };
        self.traffic.saw_accepted();
    }

    pub(crate) fn discovered(&mut self) {
        self.outcome = Outcome::Discovery;
    }

    pub(crate) fn would_refuse(&mut self, refusal: Refusal) {
        // Where `observe` streams for lack of memory, `enforce` would have waited.
        if refusal.reason == Reason::Overloaded {
            self.outcome = Outcome::Unchecked;
            self.refusal = Some(refusal);
            return;
        }
        self.traffic.count_would_refuse(refusal.reason);
        self.refused(refusal);
        self.outcome = Outcome::Observed;
    }

    pub(crate) fn refused(&mut self, refusal: Refusal) {
        self.traffic.saw_refused(
            refusal.reason,
            self.peer,
            self.trail.subject(),
            self.head.uri.path(),
        );
        self.outcome = Outcome::Refused;
        self.refusal = Some(refusal);
    }

    pub(crate) fn failed(&mut self, failure: Refusal) {
        self.outcome = Outcome::Failed;
        self.refusal = Some(failure);
    }

    pub(crate) fn answered(&mut self, status: StatusCode) {
        self.status = Some(status);
    }

    fn log(&self, outcome: Outcome) {
        macro_rules! line {
            ($level:ident, $message:expr, $($field:tt)*) => {
                tracing::$level!(
                    outcome = outcome.as_str(),
                    $($field)*
                    route = &*self.traffic.name,
                    path = clip(self.head.uri.path()),
                    peer = %self.peer,
                    subject = self.trail.subject().map(clip),
                    token_id = self.trail.caller.as_ref().and_then(|caller| caller.token_id.as_deref()).map(clip),
                    uid = self.trail.review_uid.as_deref().map(clip),
                    status = self.status.map(|status| status.as_u16()),
                    "{}", $message
                )
            };
        }
        if outcome == Outcome::Discovery {
            return;
        }
        let Some(refusal) = &self.refusal else {
            // A probe or a conversion may be from anyone, so even at this level they are bounded.
            static ANONYMOUS: Throttle = Throttle::new();
            let is_allowed = || {
                self.trail.subject().is_some()
                    || ANONYMOUS.allow(self.started.into_std()) != Permit::Drop
            };
            if tracing::enabled!(tracing::Level::DEBUG) && is_allowed() {
                line!(debug, "call forwarded",);
            }
            return;
        };
        let throttle =
            &THROTTLES[refusal.reason as usize][usize::from(self.trail.subject().is_some())];
        let Permit::Emit { suppressed } = throttle.allow(self.started.into_std()) else {
            return;
        };
        let message = match self.outcome {
            Outcome::Observed => "enforce would refuse this call",
            Outcome::Unchecked => "call forwarded with its body unchecked",
            Outcome::Failed => "the webhook did not answer",
            _ => "call refused",
        };
        line!(
            warn,
            message,
            reason = refusal.reason.as_str(),
            expected = clip(&refusal.expected),
            received = clip(&refusal.received),
            suppressed,
        );
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let was_cut_short = self.status.is_none() && self.outcome != Outcome::Refused;
        let outcome = if was_cut_short {
            Outcome::Abandoned
        } else {
            self.outcome
        };
        self.traffic.count(
            outcome,
            self.refusal.as_ref().map(|refusal| refusal.reason),
            self.started.elapsed(),
        );
        self.log(outcome);
    }
}
