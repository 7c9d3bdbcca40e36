//! When to fetch one origin's keys: at an interval, sooner after a failure, and on demand when a token names
//! an unknown key. It reads no clock and does no I/O.

use std::time::Duration;

use tokio::time::Instant;

/// After a demanded fetch, unless it was a lone one that found new keys. It bounds both the load that invented
/// key ids put on the issuer, and how long they can delay a real new key.
pub(crate) const COOLDOWN: Duration = Duration::from_secs(3);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(3);

pub(super) struct Schedule {
    state: State,
    interval: Duration,
    /// The pause after the last fetch, if it failed.
    backoff: Option<Duration>,
    cooldown_ends: Instant,
    last_demanded_fetch: Option<Instant>,
    finished_fetches: u64,
}

#[derive(Clone, Copy)]
enum State {
    Waiting { due: Instant, cause: Cause },
    Fetching(Cause),
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Timer,
    Demand,
}

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Changed,
    Unchanged,
    Failed,
}

/// The fetch that will answer a demand.
#[derive(Debug, PartialEq)]
pub(super) struct Prospect {
    pub was_running: bool,
    pub is_put_off: bool,
}

impl Schedule {
    /// It starts with the first fetch under way.
    pub(super) fn new(interval: Duration, now: Instant) -> Self {
        Self {
            state: State::Fetching(Cause::Timer),
            interval,
            backoff: None,
            cooldown_ends: now,
            last_demanded_fetch: None,
            finished_fetches: 0,
        }
    }

    /// When the next fetch begins, unless one is under way.
    pub(super) fn due(&self) -> Option<Instant> {
        match self.state {
            State::Waiting { due, .. } => Some(due),
            State::Fetching(_) => None,
        }
    }

    pub(super) fn finished_fetches(&self) -> u64 {
        self.finished_fetches
    }

    /// All demands share one fetch. `None` means that fetches are failing, so it is not worth waiting for.
    pub(super) fn demand(&mut self, now: Instant) -> Option<Prospect> {
        if let State::Waiting { due, .. } = self.state {
            self.state = State::Waiting {
                due: due.min(self.cooldown_ends),
                cause: Cause::Demand,
            };
        }
        self.backoff.is_none().then_some(Prospect {
            was_running: matches!(self.state, State::Fetching(_)),
            is_put_off: now < self.cooldown_ends,
        })
    }

    /// A new interval counts from a fetch of its own, so that a shorter one need not wait out the old.
    pub(super) fn set_interval(&mut self, interval: Duration, now: Instant) {
        if self.interval != interval {
            self.interval = interval;
            self.demand(now);
        }
    }

    pub(super) fn begin(&mut self) {
        if let State::Waiting { cause, .. } = self.state {
            self.state = State::Fetching(cause);
        }
    }

    pub(super) fn finish(&mut self, outcome: Outcome, now: Instant) {
        self.cooldown_ends = now;
        if let State::Fetching(Cause::Demand) = self.state {
            // Halfway through a rotation, API servers differ, and every fetch may find a change.
            let previous = self.last_demanded_fetch.replace(now);
            let is_lone = previous.is_none_or(|previous| now - previous > COOLDOWN);
            if !(is_lone && matches!(outcome, Outcome::Changed)) {
                self.cooldown_ends += COOLDOWN;
            }
        }
        self.backoff = match (outcome, self.backoff) {
            (Outcome::Failed, None) => Some(FIRST_RETRY),
            (Outcome::Failed, Some(last)) => Some(LAST_RETRY.min(last * 2)),
            (Outcome::Changed | Outcome::Unchanged, _) => None,
        };
        let pause = self.backoff.unwrap_or(self.interval);
        self.state = State::Waiting {
            due: now + pause,
            cause: Cause::Timer,
        };
        self.finished_fetches += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_secs(60);
    const SECOND: Duration = Duration::from_secs(1);

    fn loaded() -> (Schedule, Instant) {
        let now = Instant::now();
        let mut schedule = Schedule::new(INTERVAL, now);
        schedule.finish(Outcome::Changed, now);
        (schedule, now)
    }

    fn fetch_on_demand(schedule: &mut Schedule, outcome: Outcome, now: Instant) {
        schedule.demand(now);
        assert!(schedule.due().unwrap() <= now);
        schedule.begin();
        schedule.finish(outcome, now);
    }

    #[test]
    fn failures_back_off_to_a_limit_and_a_success_ends_that() {
        let (mut schedule, now) = loaded();
        let mut pause_after = |outcome| {
            schedule.begin();
            schedule.finish(outcome, now);
            (schedule.due().unwrap() - now).as_millis()
        };
        assert_eq!(
            [Outcome::Failed; 6].map(&mut pause_after),
            [250, 500, 1000, 2000, 3000, 3000]
        );
        assert_eq!(pause_after(Outcome::Unchanged), INTERVAL.as_millis());
        assert_eq!(pause_after(Outcome::Failed), 250);
    }

    #[test]
    fn a_demand_that_finds_nothing_puts_off_the_next() {
        let (mut schedule, now) = loaded();
        fetch_on_demand(&mut schedule, Outcome::Unchanged, now);
        assert!(schedule.demand(now + SECOND).unwrap().is_put_off);
        assert_eq!(schedule.due(), Some(now + COOLDOWN));
    }

    #[test]
    fn only_a_lone_change_escapes_the_cooldown() {
        let (mut schedule, now) = loaded();
        fetch_on_demand(&mut schedule, Outcome::Changed, now);
        fetch_on_demand(&mut schedule, Outcome::Changed, now + SECOND);
        assert!(schedule.demand(now + SECOND).unwrap().is_put_off);
    }

    #[test]
    fn a_demand_during_a_fetch_joins_it() {
        let (mut schedule, now) = loaded();
        schedule.begin();
        assert!(schedule.demand(now).unwrap().was_running);
        schedule.finish(Outcome::Unchanged, now);
        assert_eq!(schedule.due(), Some(now + INTERVAL));
    }

    #[test]
    fn nobody_waits_for_an_origin_that_is_failing() {
        let (mut schedule, now) = loaded();
        fetch_on_demand(&mut schedule, Outcome::Failed, now);
        assert_eq!(schedule.demand(now), None);
        assert_eq!(schedule.due(), Some(now + FIRST_RETRY));
    }

    #[test]
    fn only_a_different_interval_brings_a_fetch_forward() {
        let (mut schedule, now) = loaded();
        schedule.set_interval(INTERVAL, now);
        assert_eq!(schedule.due(), Some(now + INTERVAL));
        schedule.set_interval(SECOND, now);
        assert_eq!(schedule.due(), Some(now));
        schedule.begin();
        schedule.finish(Outcome::Unchanged, now);
        assert_eq!(schedule.due(), Some(now + SECOND));
    }
}
