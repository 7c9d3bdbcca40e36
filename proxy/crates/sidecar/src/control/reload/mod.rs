//! Follows every mounted file, each by itself, and publishes what is in force as one [`Snapshot`].

mod error;
mod mounted;
mod preflight;
mod secret;
mod sources;
#[cfg(test)]
mod tests;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use arc_swap::ArcSwap;
use tokio::{sync::Notify, time::timeout};
use webhook_auth_proxy_config::{self as config, Config, TlsSource};

pub(super) use self::mounted::Mounts;
pub use self::{
    error::LoadError,
    preflight::preflight,
    sources::{ConfigFile, load_client_ca},
};
use self::{
    error::Problem,
    mounted::{Disk, FileSource, Mounted},
    secret::FollowedSecret,
    sources::{KeyFile, PodToken},
};
use super::{
    certificate::{self, Serving},
    keys,
};
use crate::{
    data::{
        budget::Budget,
        process::{ServedCertificate, Snapshot},
    },
    telemetry::log,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Reloader<D> {
    disk: D,
    file: ConfigFile,
    at_start: Arc<Config>,
    in_force: Arc<Config>,
    written: Mounted<ConfigFile>,
    /// Why a valid file is not in force yet.
    blocked: Option<Problem>,
    certificate: Mounted<config::Tls>,
    secret: Option<FollowedSecret>,
    client_trust: Mounted<config::ClientCertificates>,
    upstream: Mounted<config::Upstream>,
    pod_token: Mounted<PodToken>,
    key_sources: keys::Sources,
    /// Cuts the pause between two polls short.
    wake: Arc<Notify>,
}

impl<D: Disk> Reloader<D> {
    pub(super) fn new(path: &Path, config: Config, disk: D) -> Self {
        let config = Arc::new(config);
        Self {
            disk,
            file: ConfigFile(path.to_owned()),
            at_start: Arc::clone(&config),
            in_force: config,
            written: Mounted::default(),
            blocked: None,
            certificate: Mounted::default(),
            secret: None,
            client_trust: Mounted::default(),
            upstream: Mounted::default(),
            pod_token: Mounted::default(),
            key_sources: keys::Sources::default(),
            wake: Arc::default(),
        }
    }

    pub(super) async fn first_snapshot(&mut self) -> Result<Snapshot, certificate::Error> {
        self.announce();
        self.poll(SystemTime::now()).await;
        self.snapshot(None)
    }

    /// Keeps `published` up to date, for ever.
    pub(super) async fn follow(mut self, published: &ArcSwap<Snapshot>) {
        loop {
            let _ = timeout(POLL_INTERVAL, self.wake.notified()).await;
            if self.poll(SystemTime::now()).await {
                match self.snapshot(Some(&published.load())) {
                    Ok(snapshot) => published.store(Arc::new(snapshot)),
                    Err(error) => {
                        tracing::error!(error = error.to_string(), "cannot apply the change")
                    }
                }
            }
        }
    }

    /// Returns whether anything changed.
    async fn poll(&mut self, now: SystemTime) -> bool {
        let mut is_changed = self.written.poll(Some(&self.file), &self.disk, now).await;
        is_changed |= self.adopt(now).await;
        let config = Arc::clone(&self.in_force);
        is_changed |= self.poll_certificate(&config, now).await;
        let (disk, client_ca) = (&self.disk, config.client_certificates.as_ref());
        is_changed |= self.client_trust.poll(client_ca, disk, now).await;
        is_changed |= self.upstream.poll(Some(&config.upstream), disk, now).await;
        let pod_token = PodToken::of(&config);
        is_changed |= self.pod_token.poll(pod_token.as_ref(), disk, now).await;
        is_changed
    }

    /// A ConfigMap changes before the pod that mounts a new Secret exists. Enforcing without that Secret would
    /// refuse rightful calls, so a new configuration waits until the files that it adds can be loaded.
    async fn adopt(&mut self, now: SystemTime) -> bool {
        let Some(written) = self
            .written
            .value
            .clone()
            .filter(|written| *written != self.in_force)
        else {
            return self.blocked.take().is_some();
        };
        let missing = self.can_switch_to(&written, now).await.err();
        let blocked = missing.map(|error| Problem::from(LoadError::WaitsForFile(error.into())));
        if blocked.is_none() {
            self.in_force = written;
            self.announce();
        } else if blocked != self.blocked {
            mounted::report(ConfigFile::COMPONENT, blocked.as_ref());
        } else {
            return false;
        }
        self.blocked = blocked;
        true
    }

    async fn can_switch_to(&self, new: &Config, now: SystemTime) -> Result<(), LoadError> {
        let disk = &self.disk;
        let pair = Some(&new.tls).filter(|tls| !tls.files().is_empty());
        self.certificate.can_switch_to(pair, disk, now).await?;
        let client_ca = new.client_certificates.as_ref();
        self.client_trust
            .can_switch_to(client_ca, disk, now)
            .await?;
        let upstream = Some(&new.upstream);
        self.upstream.can_switch_to(upstream, disk, now).await?;
        let is_added = |issuer: &&config::Issuer| !self.in_force.issuers.contains(issuer);
        for file in new.issuers.iter().filter(is_added).flat_map(KeyFile::of) {
            file.try_load(disk, now).await?;
        }
        Ok(())
    }

    fn announce(&self) {
        log::set_level(self.in_force.log_level);
        tracing::info!(
            mode = self.in_force.mode.as_str(),
            routes = self.in_force.routes.len(),
            "configuration in force"
        );
        for warning in &self.in_force.warnings {
            tracing::warn!(warning, "check the configuration");
        }
        for setting in self.restart_required() {
            tracing::warn!(setting, "this setting takes effect only after a restart");
        }
    }

    fn restart_required(&self) -> Vec<&'static str> {
        let (old, new) = (&self.at_start, &self.in_force);
        let settings = [
            ("listen", old.listen != new.listen),
            ("admin.listen", old.admin_listen != new.admin_listen),
            ("log.format", old.log_format != new.log_format),
        ];
        settings
            .into_iter()
            .filter_map(|(setting, differs)| differs.then_some(setting))
            .collect()
    }

    async fn poll_certificate(&mut self, config: &Config, now: SystemTime) -> bool {
        let is_changed = if let TlsSource::Secret(name) = &config.tls.source {
            let directory = &config.service_account_dir;
            self.secret
                .take_if(|followed| !followed.is_for(name, directory));
            let followed = self.secret.get_or_insert_with(|| {
                FollowedSecret::start(name, directory, Arc::clone(&self.wake))
            });
            followed
                .latest()
                .is_some_and(|contents| self.certificate.accept(&config.tls, contents, now))
        } else {
            self.secret = None;
            self.certificate
                .poll(Some(&config.tls), &self.disk, now)
                .await
        };
        let serving = self.certificate.value.as_ref();
        match serving.and_then(|serving| serving.renewed(&config.tls.issue_for, now)) {
            Some(Ok(renewed)) => self.certificate.value = Some(Arc::new(renewed)),
            Some(Err(error)) => self.certificate.problem = Some(LoadError::Issuing(error).into()),
            None => return is_changed,
        }
        true
    }

    /// Keys, history and reservations carry over from `previous`.
    fn snapshot(&mut self, previous: Option<&Snapshot>) -> Result<Snapshot, certificate::Error> {
        let config = Arc::clone(&self.in_force);
        let limits = &config.limits;
        let budget = |size: usize, old: Option<&Arc<Budget>>| {
            old.filter(|old| old.size() == size)
                .cloned()
                .unwrap_or_else(|| Arc::new(Budget::new(size)))
        };
        let tls = match &self.certificate.value {
            Some(serving) => serving.server_config(config.tls.min_version)?,
            None => Serving::throwaway()?.server_config(config.tls.min_version)?,
        };
        let origins = keys::origins(
            &config,
            self.pod_token.value.as_deref().and_then(Option::as_deref),
        );
        let config_problem = self.written.problem.as_ref().or(self.blocked.as_ref());
        let config_status = (
            ConfigFile::COMPONENT,
            config_problem.map(Problem::to_string),
        );
        let others = [
            self.certificate.status(),
            self.client_trust.status(),
            self.upstream.status(),
            self.pod_token.status(),
        ];
        Ok(Snapshot {
            tls,
            certificate: self
                .certificate
                .value
                .as_ref()
                .map(|serving| ServedCertificate {
                    key: Arc::clone(&serving.key),
                    not_after: serving.not_after,
                }),
            client_trust: self.client_trust.value.clone(),
            upstream: self.upstream.value.clone(),
            keyring: self.key_sources.update(origins, limits),
            admission_budget: budget(
                limits.max_buffered_size,
                previous.map(|old| &old.admission_budget),
            ),
            conversion_budget: budget(
                limits.max_conversion_size,
                previous.map(|old| &old.conversion_budget),
            ),
            traffic: previous
                .map(|old| old.traffic.clone())
                .unwrap_or_default()
                .updated(&config.routes),
            components: std::iter::once(config_status)
                .chain(others.into_iter().flatten())
                .collect(),
            restart_required: self.restart_required(),
            config,
        })
    }
}
