//! The memory and the time that one call may spend on its body.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use webhook_auth_proxy_auth::{Authenticated, Reason, Refusal, Routed};
use webhook_auth_proxy_config::RouteType;

use super::{
    budget::{Budget, Reservation},
    exchange::Exchange,
};

/// The wait for memory ends this much before the caller's timeout, so that it still hears why.
const ANSWER_MARGIN: Duration = Duration::from_millis(100);

pub(crate) struct Allowance<'a> {
    budget: &'a Budget,
    waits_for_budget: bool,
    pub is_anonymous: bool,
    pub body_timeout: Duration,
    pub deadline: Instant,
}

impl<'a> Allowance<'a> {
    pub(super) fn new(
        call: &Exchange<'a>,
        routed: &Routed<'_>,
        caller: &Authenticated<'_>,
    ) -> Self {
        let snapshot = call.snapshot;
        Self {
            budget: match routed.route().kind {
                RouteType::Admission => &snapshot.admission_budget,
                RouteType::Conversion | RouteType::Probe => &snapshot.conversion_budget,
            },
            waits_for_budget: call.is_enforcing(),
            is_anonymous: caller.principal().is_none(),
            body_timeout: snapshot.config.limits.body_timeout,
            deadline: call.deadline,
        }
    }

    pub(super) async fn reserve(&self, bytes: usize) -> Result<Reservation, Refusal> {
        let mut reservation = self.budget.try_reserve(bytes);
        if reservation.is_none() && self.waits_for_budget {
            let waited =
                timeout_at(self.deadline - ANSWER_MARGIN, self.budget.reserve(bytes)).await;
            reservation = waited.ok().flatten();
        }
        reservation.ok_or_else(|| {
            let in_use = format!("{} in use", self.budget.reserved());
            Refusal::new(
                Reason::Overloaded,
                format!("room for {bytes} bytes"),
                in_use,
            )
        })
    }
}
