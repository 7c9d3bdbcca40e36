//! Keeps one origin's keys fresh: on a schedule, and on demand when a token names an unknown key.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use tokio::{
    sync::watch,
    task::AbortHandle,
    time::{Instant, sleep_until, timeout},
};

use super::Origin;
use crate::telemetry::metric;
use webhook_auth_proxy_auth::KeySet;

/// After a demanded fetch, unless it was a lone one that found new keys. It bounds both the load that invented
/// key ids put on the issuer, and how long they can delay a real new key.
pub const COOLDOWN: Duration = Duration::from_secs(3);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(3);

pub struct Source {
    shared: Arc<Shared>,
    task: AbortHandle,
}

struct Shared {
    origin: Origin,
    keys: ArcSwap<KeySet>,
    state: watch::Sender<State>,
}

struct State {
    interval: Duration,
    is_wanted: bool,
    is_fetching: bool,
    finished: u64,
    quiet_until: Instant,
    error: Option<String>,
}

/// A fetch that is under way or about to be.
pub struct Refresh {
    state: watch::Receiver<State>,
    finished_before: u64,
    /// It began earlier, so it may miss a key that was published just now.
    pub was_running: bool,
    /// It begins when the cooldown ends.
    pub is_put_off: bool,
}

impl Refresh {
    pub async fn finished(mut self) {
        let _ = self
            .state
            .wait_for(|state| state.finished > self.finished_before)
            .await;
    }
}

impl Source {
    pub(super) fn start(origin: Origin, keys: Arc<KeySet>, interval: Duration) -> Self {
        let state = State {
            interval,
            is_wanted: false,
            is_fetching: true,
            finished: 0,
            quiet_until: Instant::now(),
            error: None,
        };
        let shared = Arc::new(Shared {
            origin,
            keys: ArcSwap::new(keys),
            state: watch::Sender::new(state),
        });
        let task = tokio::spawn(Arc::clone(&shared).keep_fresh()).abort_handle();
        Self { shared, task }
    }

    pub fn origin(&self) -> &Origin {
        &self.shared.origin
    }

    pub fn keys(&self) -> Arc<KeySet> {
        self.shared.keys.load_full()
    }

    /// Why the last fetch failed, if it did.
    pub fn error(&self) -> Option<String> {
        self.shared.state.borrow().error.clone()
    }

    pub(super) fn set_interval(&self, interval: Duration) {
        self.shared.state.send_if_modified(|state| {
            let is_changed = std::mem::replace(&mut state.interval, interval) != interval;
            state.is_wanted |= is_changed;
            is_changed
        });
    }

    /// All callers share one fetch. `None` means that fetches are failing, so it is not worth waiting for.
    pub(super) fn refresh(&self) -> Option<Refresh> {
        let mut refresh = None;
        let receiver = self.shared.state.subscribe();
        self.shared.state.send_if_modified(|state| {
            if state.error.is_none() {
                refresh = Some(Refresh {
                    state: receiver,
                    finished_before: state.finished,
                    was_running: state.is_fetching,
                    is_put_off: Instant::now() < state.quiet_until,
                });
            }
            !state.is_fetching && !std::mem::replace(&mut state.is_wanted, true)
        });
        refresh
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    async fn keep_fresh(self: Arc<Self>) {
        let mut changes = self.state.subscribe();
        let mut retry = FIRST_RETRY;
        let (mut was_demanded, mut last_demand) = (false, None::<Instant>);
        loop {
            let result = self.fetch().await;
            let pause = match result {
                Ok(_) => self.origin.refresh_interval(self.state.borrow().interval),
                Err(_) => retry,
            };
            retry = if result.is_ok() {
                FIRST_RETRY
            } else {
                LAST_RETRY.min(retry * 2)
            };
            let mut quiet_until = Instant::now();
            if was_demanded {
                // Halfway through a rotation, API servers differ, and every fetch may find a change.
                let is_lone = last_demand
                    .replace(quiet_until)
                    .is_none_or(|last| last.elapsed() > COOLDOWN);
                quiet_until += if is_lone && result == Ok(true) {
                    Duration::ZERO
                } else {
                    COOLDOWN
                };
            }
            self.state.send_modify(|state| {
                (state.is_fetching, state.quiet_until, state.error) =
                    (false, quiet_until, result.err());
                state.finished += 1;
            });

            let demand = async {
                drop(changes.wait_for(|state| state.is_wanted).await);
                sleep_until(quiet_until).await;
            };
            let _ = timeout(pause, demand).await;
            self.state.send_modify(|state| {
                was_demanded = std::mem::take(&mut state.is_wanted);
                state.is_fetching = true;
            });
        }
    }

    /// Returns whether the keys changed. A failure leaves them as they are.
    async fn fetch(&self) -> Result<bool, String> {
        let issuer = self.origin.name();
        let result = self.origin.fetch().await;
        let label = if result.is_ok() { "success" } else { "failure" };
        metrics::counter!(metric::KEY_FETCHES, "issuer" => issuer.to_owned(), "result" => label)
            .increment(1);
        let last_error = self.state.borrow().error.clone();
        let fetched = result.inspect_err(|error| {
            if last_error.as_ref() != Some(error) {
                tracing::warn!(
                    issuer,
                    error,
                    "cannot fetch keys; any fetched before stay in use"
                );
            }
        })?;
        let is_changed = !self.keys.load().confirm(&fetched.set);
        if is_changed || last_error.is_some() {
            tracing::info!(issuer, keys = fetched.set.keys().len(), "keys loaded");
            for why in fetched.skipped.iter().take(8) {
                tracing::warn!(issuer, why, "a key was passed over");
            }
        }
        if is_changed {
            self.keys.store(Arc::new(fetched.set));
        }
        Ok(is_changed)
    }
}
