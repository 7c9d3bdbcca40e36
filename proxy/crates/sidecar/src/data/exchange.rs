//! What every step of one call has at hand.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use webhook_auth_proxy_auth::{Authenticated, PeerCertificate, Routed, Trust};
use webhook_auth_proxy_config::{Mode, Route, RouteType};

use super::{allowance::Allowance, process::Snapshot, slots::ConnectionSlot};

/// The other end of a connection.
pub(crate) struct Peer<'a> {
    pub slot: &'a ConnectionSlot,
    pub certificate: PeerCertificate,
}

pub(crate) struct Exchange<'a> {
    pub snapshot: &'a Snapshot,
    pub peer: &'a Peer<'a>,
    pub started: Instant,
    /// When the caller stops waiting.
    pub deadline: Instant,
}

impl<'a> Exchange<'a> {
    pub(crate) fn allowance(
        &self,
        routed: &Routed<'_>,
        caller: &Authenticated<'_>,
    ) -> Allowance<'a> {
        let is_admission =
            routed.route().kind == RouteType::Admission && caller.principal().is_some();
        if is_admission {
            return self.admission_allowance();
        }
        Allowance {
            budget: &self.snapshot.conversion_budget,
            is_anonymous: caller.principal().is_none(),
            ..self.admission_allowance()
        }
    }

    /// For a verified caller's AdmissionReview.
    pub(crate) fn admission_allowance(&self) -> Allowance<'a> {
        Allowance {
            budget: &self.snapshot.admission_budget,
            waits_for_budget: self.is_enforcing(),
            is_anonymous: false,
            body_timeout: self.snapshot.config.limits.body_timeout,
            started: self.started,
            deadline: self.last_moment_to_answer(),
        }
    }

    /// Lends what credentials are checked against, as it is at this moment.
    pub(crate) fn with_trust<T>(&self, check: impl FnOnce(&Trust<'_>) -> T) -> T {
        check(&Trust {
            key_sets: &self.snapshot.keyring.sets(),
            client_ca: self.snapshot.client_trust.as_ref(),
            front_proxy: self.snapshot.front_proxy.as_deref(),
            now: SystemTime::now(),
        })
    }

    pub(crate) fn route(&self, index: Option<usize>) -> Option<&'a Route> {
        self.snapshot.config.routes.get(index?)
    }

    /// A wait ends a little before the caller's timeout, so that the caller still hears why.
    pub(crate) fn last_moment_to_answer(&self) -> Instant {
        self.deadline - Duration::from_millis(100)
    }

    pub(crate) fn is_enforcing(&self) -> bool {
        self.snapshot.config.mode == Mode::Enforce
    }
}
