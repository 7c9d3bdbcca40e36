//! One origin's keys, and the task that fetches them when the [`Schedule`] says so.

use std::{fmt::Display, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use metrics_exporter_prometheus::PrometheusHandle;
use tokio::{
    sync::watch,
    task::AbortHandle,
    time::{Instant, timeout_at},
};
use webhook_auth_proxy_auth::{KeySet, SkippedKey, lock::Lock};

use super::schedule::{Outcome, Schedule};
use crate::telemetry::metric::{self, Series};

/// Where keys come from.
pub(crate) trait Fetch: Send + Sync + 'static {
    type Error: Display;

    fn name(&self) -> &str;
    fn is_cluster(&self) -> bool;
    fn fetch(&self) -> impl Future<Output = Result<Fetched, Self::Error>> + Send;
}

pub struct Fetched {
    pub set: KeySet,
    /// The first few keys that were passed over.
    pub skipped: Vec<SkippedKey>,
}

pub(crate) struct Source {
    pub is_cluster: bool,
    shared: Arc<Shared>,
    task: AbortHandle,
}

struct Shared {
    name: String,
    keys: ArcSwap<KeySet>,
    schedule: watch::Sender<Schedule>,
    error: Lock<Option<String>>,
    series: Series,
}

/// A fetch that is under way or about to be.
pub(crate) struct Refresh {
    schedule: watch::Receiver<Schedule>,
    finished_before: u64,
    /// It began earlier, so it may miss a key that was published just now.
    pub was_running: bool,
    /// It begins when the cooldown ends.
    pub is_put_off: bool,
}

impl Refresh {
    pub(crate) async fn finished(mut self) {
        let is_over = |schedule: &Schedule| schedule.finished_fetches() > self.finished_before;
        let _ = self.schedule.wait_for(is_over).await;
    }
}

impl Source {
    /// Fetches on the caller's runtime, until it is dropped. `keys` stand in until a fetch succeeds.
    pub(crate) fn start(origin: impl Fetch, keys: Arc<KeySet>, interval: Duration) -> Self {
        let shared = Arc::new(Shared {
            name: origin.name().to_owned(),
            keys: ArcSwap::new(keys),
            schedule: watch::Sender::new(Schedule::new(interval, Instant::now())),
            error: Lock::default(),
            series: Series::default(),
        });
        Self {
            is_cluster: origin.is_cluster(),
            task: tokio::spawn(Arc::clone(&shared).keep_fresh(origin)).abort_handle(),
            shared,
        }
    }

    pub(crate) fn series(&self) -> PrometheusHandle {
        self.shared.series.handle()
    }

    pub(crate) fn name(&self) -> &str {
        &self.shared.name
    }

    pub(crate) fn keys(&self) -> Arc<KeySet> {
        self.shared.keys.load_full()
    }

    pub(super) fn holds(&self, keys: &Arc<KeySet>) -> bool {
        Arc::ptr_eq(&self.shared.keys.load(), keys)
    }

    /// Why the last fetch failed, if it did.
    pub(crate) fn error(&self) -> Option<String> {
        self.shared.error.lock().clone()
    }

    pub(crate) fn set_interval(&self, interval: Duration) {
        let schedule = &self.shared.schedule;
        schedule.send_modify(|schedule| schedule.set_interval(interval, Instant::now()));
    }

    /// `None` means that fetches are failing, so it is not worth waiting for one.
    pub(super) fn refresh(&self) -> Option<Refresh> {
        let receiver = self.shared.schedule.subscribe();
        let mut refresh = None;
        // A flood of demands wakes the fetching thread once.
        self.shared.schedule.send_if_modified(|schedule| {
            let was_due = schedule.due();
            refresh = schedule.demand(Instant::now()).map(|prospect| Refresh {
                schedule: receiver,
                finished_before: schedule.finished_fetches(),
                was_running: prospect.was_running,
                is_put_off: prospect.is_put_off,
            });
            schedule.due() != was_due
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
    async fn keep_fresh(self: Arc<Self>, origin: impl Fetch) {
        loop {
            let outcome = match origin.fetch().await {
                Ok(fetched) => self.succeeded(fetched),
                Err(error) => self.failed(&error),
            };
            self.schedule
                .send_modify(|schedule| schedule.finish(outcome, Instant::now()));
            self.until_due().await;
            self.schedule.send_modify(Schedule::begin);
        }
    }

    async fn until_due(&self) {
        let mut schedule = self.schedule.subscribe();
        loop {
            let due = schedule.borrow_and_update().due();
            let Some(due) = due else { return };
            if timeout_at(due, schedule.changed()).await.is_err() {
                return;
            }
        }
    }

    fn succeeded(&self, fetched: Fetched) -> Outcome {
        let issuer = self.name.as_str();
        self.count("success");
        let had_failed = self.error.lock().take().is_some();
        let is_changed = !self.keys.load().confirm(&fetched.set);
        if is_changed || had_failed {
            tracing::info!(issuer, keys = fetched.set.keys().len(), "keys loaded");
            for why in &fetched.skipped {
                tracing::warn!(issuer, %why, "a key was passed over");
            }
        }
        if !is_changed {
            return Outcome::Unchanged;
        }
        self.keys.store(Arc::new(fetched.set));
        Outcome::Changed
    }

    /// The keys stay as they are.
    fn failed(&self, error: &dyn Display) -> Outcome {
        let (issuer, error) = (self.name.as_str(), error.to_string());
        self.count("failure");
        let mut last = self.error.lock();
        if last.as_ref() != Some(&error) {
            tracing::warn!(
                issuer,
                error,
                "cannot fetch keys; any fetched before stay in use"
            );
        }
        *last = Some(error);
        Outcome::Failed
    }

    fn count(&self, result: &'static str) {
        let counter = || metrics::counter!(metric::KEY_FETCHES, "issuer" => self.name.clone(), "result" => result);
        self.series.record(counter).increment(1);
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use tokio::time::sleep;

    use super::*;
    use crate::keyring::{COOLDOWN, Keyring};

    const INTERVAL: Duration = Duration::from_secs(60);
    const LATENCY: Duration = Duration::from_millis(100);
    const SECOND: Duration = Duration::from_secs(1);

    /// A set differs from another by its issuer's name alone. With no name, the origin is down.
    #[derive(Default)]
    struct FakeOrigin {
        issuer: Lock<Option<&'static str>>,
        fetches: Lock<u32>,
    }

    fn set(issuer: &str) -> KeySet {
        KeySet::new(vec![issuer.into()], Vec::new(), SystemTime::UNIX_EPOCH)
    }

    impl Fetch for Arc<FakeOrigin> {
        type Error = &'static str;

        fn name(&self) -> &str {
            "cluster"
        }

        fn is_cluster(&self) -> bool {
            true
        }

        async fn fetch(&self) -> Result<Fetched, Self::Error> {
            *self.fetches.lock() += 1;
            sleep(LATENCY).await;
            Ok(Fetched {
                set: set(self.issuer.lock().ok_or("down")?),
                skipped: Vec::new(),
            })
        }
    }

    async fn loaded() -> (Arc<FakeOrigin>, Keyring) {
        let origin = Arc::new(FakeOrigin::default());
        *origin.issuer.lock() = Some("old");
        let source = Source::start(Arc::clone(&origin), Arc::new(set("none")), INTERVAL);
        let keyring = Keyring::new(vec![Arc::new(source)]);
        sleep(SECOND).await;
        (origin, keyring)
    }

    #[tokio::test(start_paused = true)]
    async fn keys_are_fetched_at_the_interval_until_the_source_is_dropped() {
        let (origin, keyring) = loaded().await;
        let first = keyring.sets();
        sleep(3 * INTERVAL).await;
        assert_eq!(*origin.fetches.lock(), 4);
        assert!(Arc::ptr_eq(&first, &keyring.sets()));
        drop(keyring);
        sleep(3 * INTERVAL).await;
        assert_eq!(*origin.fetches.lock(), 4);
    }

    #[tokio::test(start_paused = true)]
    async fn demands_share_one_fetch_and_see_its_keys() {
        let (origin, keyring) = loaded().await;
        *origin.issuer.lock() = Some("new");
        let start = Instant::now();
        let refreshes: Vec<_> = (0..50).flat_map(|_| keyring.refresh("new")).collect();
        for refresh in refreshes {
            refresh.finished().await;
        }
        assert!(start.elapsed() < 2 * LATENCY);
        assert_eq!(keyring.sets()[0].issuers(), ["new"]);
        assert_eq!(*origin.fetches.lock(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_demands_costs_one_fetch_a_cooldown() {
        let (origin, keyring) = loaded().await;
        for _ in 0..1000 {
            keyring.refresh("invented");
            sleep(COOLDOWN / 100).await;
        }
        assert_eq!(*origin.fetches.lock(), 1 + 10);
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_keeps_the_keys_and_ends_by_itself() {
        let (origin, keyring) = loaded().await;
        *origin.issuer.lock() = None;
        sleep(2 * INTERVAL).await;
        assert_eq!(keyring.sources()[0].error().as_deref(), Some("down"));
        assert_eq!(keyring.sets()[0].issuers(), ["old"]);
        *origin.issuer.lock() = Some("new");
        sleep(4 * SECOND).await;
        assert_eq!(keyring.sources()[0].error(), None);
        assert_eq!(keyring.sets()[0].issuers(), ["new"]);
    }
}
