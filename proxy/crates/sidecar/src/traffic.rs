//! What each route has seen, for the metrics and for `/status`.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use http::HeaderName;
use metrics::{Counter, Histogram, counter, histogram};
use webhook_auth_proxy_auth::{Grounds, Reason, Refusal, Trail, lock::Lock};
use webhook_auth_proxy_config::{Route, RouteType};
use webhook_auth_proxy_status::{self as status, Time, clip};

use crate::{callers::Callers, telemetry::metric};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    Verified,
    Exempt,
    /// An API server's question about the APIService, which the proxy answers itself.
    Discovery,
    /// Forwarded, though `enforce` would have refused.
    Observed,
    /// Forwarded by `observe` without waiting for memory to check the body in.
    Unchecked,
    Refused,
    /// The webhook could not be reached, or did not answer in time.
    Failed,
    /// The caller hung up first.
    Abandoned,
}

impl Outcome {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Exempt => "exempt",
            Self::Discovery => "discovery",
            Self::Observed => "observed",
            Self::Unchecked => "unchecked",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::Abandoned => "abandoned",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Traffic {
    /// In the order of the configuration's routes.
    pub routes: Vec<Arc<RouteTraffic>>,
    pub unrouted: Arc<RouteTraffic>,
    pub discovery: Arc<DiscoveryTraffic>,
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            routes: Vec::new(),
            unrouted: RouteTraffic::new("none".into(), None, Arc::default()),
            discovery: Arc::default(),
        }
    }
}

impl Traffic {
    pub(crate) fn callers(&self) -> &Callers {
        &self.unrouted.callers
    }

    /// Routes that stay keep their history.
    pub(crate) fn updated(&self, routes: &[Route]) -> Self {
        let known: BTreeMap<_, _> = self
            .routes
            .iter()
            .map(|old| (old.identity(), old))
            .collect();
        let traffic = |route: &Route| {
            let (name, kind) = (route.to_string(), Some(route.kind));
            let kept = known.get(&(name.as_str(), kind == Some(RouteType::Probe)));
            kept.filter(|old| old.kind == kind)
                .map(|old| Arc::clone(old))
                .unwrap_or_else(|| {
                    RouteTraffic::new(name.into(), kind, Arc::clone(&self.unrouted.callers))
                })
        };
        Self {
            routes: routes.iter().map(traffic).collect(),
            unrouted: Arc::clone(&self.unrouted),
            discovery: Arc::clone(&self.discovery),
        }
    }
}

/// Whether the certificates on discovery requests count. It tells if the hooks can be moved.
#[derive(Default)]
pub(crate) struct DiscoveryTraffic {
    last_verified: Lock<Option<SystemTime>>,
    refusal: Lock<Option<String>>,
}

impl DiscoveryTraffic {
    pub(crate) fn saw_verified(&self) {
        *self.last_verified.lock() = Some(SystemTime::now());
        *self.refusal.lock() = None;
    }

    /// What was expected is left out, since it may be an allow-list.
    pub(crate) fn saw_refused(&self, refusal: &Refusal) {
        // Any pod can present a certificate, and must not talk over an API server, which asks twice a minute.
        const RECENT: Duration = Duration::from_secs(120);
        if self
            .last_verified
            .lock()
            .is_some_and(|at| at.elapsed().is_ok_and(|age| age < RECENT))
        {
            return;
        }
        *self.refusal.lock() = Some(format!("{}: {}", refusal.reason, clip(&refusal.received)));
    }

    pub(crate) fn status(&self, group: &str, has_ca: bool) -> status::Aggregator {
        status::Aggregator {
            group: group.to_owned(),
            has_ca,
            last_verified: self.last_verified.lock().map(Time),
            refusal: self.refusal.lock().clone(),
        }
    }
}

pub(crate) struct RouteTraffic {
    pub name: Arc<str>,
    pub kind: Option<RouteType>,
    duration: Histogram,
    seen: Lock<Seen>,
    holds_reviews: AtomicBool,
    /// Shared by all routes.
    callers: Arc<Callers>,
}

#[derive(Default)]
struct Seen {
    /// Stored handles: looking a series up by its labels costs forty times as much.
    counters: BTreeMap<(Outcome, Option<Reason>), Counter>,
    accepted: u64,
    last_accepted: Option<SystemTime>,
    credential: Option<status::Credential>,
    /// The latest for each reason and kind of sender, so that no kind overwrites the evidence about another.
    refused: BTreeMap<(Reason, Sender), status::Refused>,
    dropped_headers: Vec<status::DroppedHeader>,
    redirect: Option<status::Redirect>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Sender {
    /// An address from which a call has been accepted.
    Accepted,
    /// Any other, which may be an API server that has never had a credential.
    Stranger,
    /// It passed the call on for someone else.
    Relay,
}

impl RouteTraffic {
    fn new(name: Arc<str>, kind: Option<RouteType>, callers: Arc<Callers>) -> Arc<Self> {
        let duration = histogram!(metric::DURATION, "route" => Arc::clone(&name));
        Arc::new(Self {
            name,
            kind,
            duration,
            seen: Lock::default(),
            holds_reviews: AtomicBool::default(),
            callers,
        })
    }

    /// Only a probe can share its name with another route.
    fn identity(&self) -> (&str, bool) {
        (&self.name, self.kind == Some(RouteType::Probe))
    }

    pub(crate) fn count(&self, outcome: Outcome, reason: Option<Reason>, duration: Duration) {
        let register = || {
            let (route, reason) = (
                Arc::clone(&self.name),
                reason.map_or("none", Reason::as_str),
            );
            counter!(metric::REQUESTS, "route" => route, "outcome" => outcome.as_str(), "reason" => reason)
        };
        self.seen
            .lock()
            .counters
            .entry((outcome, reason))
            .or_insert_with(register)
            .increment(1);
        self.duration.record(duration);
    }

    pub(crate) fn count_would_refuse(&self, reason: Reason) {
        counter!(metric::WOULD_REFUSE, "route" => Arc::clone(&self.name), "reason" => reason.as_str())
            .increment(1);
    }

    pub(crate) fn saw_accepted(&self, peer: IpAddr, trail: &Trail) {
        let now = SystemTime::now();
        self.callers.saw_accepted(&self.name, peer, trail, now);
        let mut seen = self.seen.lock();
        seen.accepted += 1;
        // An open conversion on an admission route says nothing about the API server's credential.
        if trail.evidence.credential.is_some() || self.kind != Some(RouteType::Admission) {
            seen.last_accepted = Some(now);
            seen.credential = trail.evidence.credential;
        }
    }

    pub(crate) fn saw_refused(
        &self,
        refusal: &Refusal,
        outcome: Outcome,
        peer: IpAddr,
        path: &str,
        trail: &Trail,
    ) {
        let forwarded = outcome == Outcome::Observed;
        let certificate = trail.evidence.certificate.as_ref();
        let latest = status::Refused {
            reason: refusal.reason.as_str().into(),
            count: 1,
            last_seen: Time(SystemTime::now()),
            peer,
            subject: trail.subject().map(clip),
            path: clip(path),
            received: Some(clip(&refusal.received)),
            certificate: certificate
                .map(|shown| format!("{}, issued by {}", shown.subject, shown.issuer)),
            forwarded,
            observed: forwarded.into(),
            relayed: trail.evidence.is_relayed,
        };
        self.callers
            .saw_refused(&self.name, refusal.reason, &latest, trail);
        let sender = if latest.relayed {
            Sender::Relay
        } else if self.callers.has_accepted(peer) {
            Sender::Accepted
        } else {
            Sender::Stranger
        };
        let key = (refusal.reason, sender);
        let mut seen = self.seen.lock();
        let latest = latest.after(seen.refused.get(&key));
        seen.refused.insert(key, latest);
    }

    /// A header that `enforce` keeps from the webhook, or would.
    pub(crate) fn saw_dropped(&self, name: &HeaderName, grounds: Grounds) {
        /// Callers choose the names. The stalest gives way.
        const MAX_NAMES: usize = 16;
        let latest = status::DroppedHeader {
            name: clip(name.as_str()),
            last_seen: Time(SystemTime::now()),
            verified: grounds == Grounds::Verified,
        };
        let dropped = &mut self.seen.lock().dropped_headers;
        dropped.retain(|known| known.name != latest.name || known.verified != latest.verified);
        dropped.insert(0, latest);
        dropped.truncate(MAX_NAMES);
    }

    pub(crate) fn saw_redirect(&self, from: &str, to: &str) {
        self.seen.lock().redirect = Some(status::Redirect {
            from: clip(from),
            to: clip(to),
            last_seen: Time(SystemTime::now()),
        });
    }

    /// The webhook redirects this route's reviews, and only one that is held can be sent again.
    pub(crate) fn hold_reviews(&self) {
        self.holds_reviews.store(true, Ordering::Relaxed);
    }

    pub(crate) fn holds_reviews(&self) -> bool {
        self.holds_reviews.load(Ordering::Relaxed)
    }

    pub(crate) fn status(&self) -> status::Route {
        let seen = self.seen.lock();
        status::Route {
            route: self.name.to_string(),
            kind: self.kind.map(|kind| kind.to_string()),
            accepted: seen.accepted,
            last_accepted: seen.last_accepted.map(Time),
            credential: seen.credential,
            last_would_refuse: seen.refused.values().map(|refused| refused.last_seen).max(),
            would_refuse: seen.refused.values().cloned().collect(),
            dropped_headers: seen.dropped_headers.clone(),
            redirect: seen.redirect.clone(),
        }
    }
}
