//! One timer for all of a connection's deadlines.
//!
//! Setting a timer for each call costs a lock, and often a system call. This one is moved only when a deadline
//! is earlier than the one it is set for, or when it goes off early: on a busy connection, once in many calls.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::time::{Instant, Sleep, sleep_until};
use webhook_auth_proxy_auth::lock::Lock;

/// All who wait on it must be in one task.
#[derive(Default)]
pub(crate) struct Timer(Lock<Option<Pin<Box<Sleep>>>>);

impl Timer {
    pub(crate) fn poll_until(&self, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let mut sleep = self.0.lock();
        let sleep = sleep.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if sleep.deadline() > deadline {
            sleep.as_mut().reset(deadline);
        }
        while sleep.as_mut().poll(cx).is_ready() {
            if sleep.deadline() == deadline {
                return Poll::Ready(());
            }
            sleep.as_mut().reset(deadline);
        }
        Poll::Pending
    }

    /// `None` if `deadline` comes first. `work` is borrowed, so that it is not held twice.
    pub(crate) fn before<F: Future>(
        &self,
        deadline: Instant,
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = Option<F::Output>> {
        poll_fn(move |cx| match work.as_mut().poll(cx) {
            Poll::Ready(output) => Poll::Ready(Some(output)),
            Poll::Pending => self.poll_until(deadline, cx).map(|()| None),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::{future::pending, pin::pin, time::Duration};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_of_two_waiters_wakes_at_its_own_deadline() {
        let (timer, start) = (&Timer::default(), Instant::now());
        let wait = |seconds| async move {
            timer
                .before(start + Duration::from_secs(seconds), pin!(pending::<()>()))
                .await;
            start.elapsed().as_secs()
        };
        assert_eq!(tokio::join!(wait(30), wait(10)), (30, 10));
        assert_eq!(tokio::join!(wait(40), wait(120)), (40, 120));
    }
}
