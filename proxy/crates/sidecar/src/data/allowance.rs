//! The memory and the time that one call may spend on its body.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};
use webhook_auth_proxy_auth::{Reason, Refusal};

use super::budget::{Budget, Reservation};

pub(crate) struct Allowance<'a> {
    pub budget: &'a Arc<Budget>,
    pub waits_for_budget: bool,
    pub is_anonymous: bool,
    pub body_timeout: Duration,
    pub started: Instant,
    /// Neither a wait nor a read goes on past this.
    pub deadline: Instant,
}

impl Allowance<'_> {
    pub(super) fn patience(&self) -> Patience {
        Patience {
            body_timeout: self.body_timeout,
            started: self.started,
            deadline: self.deadline,
            spent: Duration::ZERO,
        }
    }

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

/// How long a call waits for its caller's bytes. Waiting for the webhook or for memory spends none of it.
pub(super) struct Patience {
    body_timeout: Duration,
    started: Instant,
    deadline: Instant,
    spent: Duration,
}

impl Patience {
    pub(super) fn spend(&mut self, waited: Duration) {
        self.spent += waited;
    }

    /// When a wait that begins `now` becomes the caller's fault: at `limits.bodyTimeout`, or
    /// at the call's deadline if the caller will have taken most of the call's time by then.
    pub(super) fn end(&self, now: Instant) -> Instant {
        let timeout = now + self.body_timeout.saturating_sub(self.spent);
        let callers_share = self.spent + (self.deadline - now);
        if callers_share * 2 > self.deadline - self.started {
            timeout.min(self.deadline)
        } else {
            timeout
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deadline_is_the_callers_fault_only_if_it_took_most_of_the_time() {
        let (started, seconds) = (Instant::now(), Duration::from_secs);
        let end = |spent, now| {
            let patience = Patience {
                body_timeout: seconds(20),
                started,
                deadline: started + seconds(10),
                spent: seconds(spent),
            };
            (patience.end(started + seconds(now)) - started).as_secs()
        };
        assert_eq!([end(0, 0), end(8, 9), end(1, 9)], [10, 10, 28]);
    }
}
