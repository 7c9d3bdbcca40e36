//! The memory and the time that one call may spend on its body.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use webhook_auth_proxy_auth::{Reason, Refusal};

use super::budget::{Budget, Reservation};

pub(crate) struct Allowance<'a> {
    pub budget: &'a Budget,
    pub waits_for_budget: bool,
    pub is_anonymous: bool,
    pub body_timeout: Duration,
    /// Neither a wait nor a read goes on past this.
    pub deadline: Instant,
}

impl Allowance<'_> {
    pub(super) async fn reserve(&self, bytes: usize) -> Result<Reservation, Refusal> {
        let mut reservation = self.budget.try_reserve(bytes);
        if reservation.is_none() && self.waits_for_budget {
            let waited = timeout_at(self.deadline, self.budget.reserve(bytes)).await;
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
