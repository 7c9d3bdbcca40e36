//! Follows every mounted file, each by itself, and publishes what is in force as one [`Snapshot`].

mod mounted;
mod recipes;

use std::{
    path::Path,
    sync::{
        Arc, Weak,
        mpsc::{
            Receiver, Sender, {self},
        },
    },
    time::{Duration, SystemTime},
};

use rustls::ServerConfig;
use webhook_auth_proxy_auth::ClientCa;
use webhook_auth_proxy_config::{
    Config, TlsSource, {self as config},
};

pub(crate) use self::mounted::{Contents, Recipe};
pub use self::recipes::{ConfigFile, load_client_ca, preflight};
use self::{mounted::Mounted, recipes::PodToken};
use super::{certificate::Serving, keys, keys::Keyring, secret::FollowedSecret};
use crate::{
    Process,
    data::{budget::Budget, upstream::Upstream},
    telemetry::log,
    traffic::Traffic,
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// All that one request is judged by.
pub(crate) struct Snapshot {
    pub config: Arc<Config>,
    pub tls: Arc<ServerConfig>,
    /// `None` while a throwaway certificate is served.
    pub certificate: Option<Arc<Serving>>,
    pub client_trust: Option<Arc<ClientCa>>,
    pub upstream: Option<Arc<Upstream>>,
    pub keyring: Keyring,
    pub admission_budget: Arc<Budget>,
    pub conversion_budget: Arc<Budget>,
    pub traffic: Traffic,
    /// Each component, with its problem if it has one.
    pub components: Vec<(&'static str, Option<String>)>,
    pub restart_required: Vec<&'static str>,
}

pub(crate) struct Reloader {
    file: ConfigFile,
    at_start: Arc<Config>,
    in_force: Arc<Config>,
    written: Mounted<ConfigFile>,
    /// Why a valid file is not in force yet.
    blocked: Option<String>,
    certificate: Mounted<config::Tls>,
    secret: Option<FollowedSecret>,
    client_trust: Mounted<config::ClientCertificates>,
    upstream: Mounted<config::Upstream>,
    pod_token: Mounted<PodToken>,
    wake: (Sender<()>, Receiver<()>),
}

impl Reloader {
    pub(crate) fn new(path: &Path, config: Config) -> Result<(Self, Snapshot), String> {
        let config = Arc::new(config);
        let mut reloader = Self {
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
            wake: mpsc::channel(),
        };
        reloader.announce();
        reloader.poll();
        let snapshot = reloader.snapshot(None)?;
        Ok((reloader, snapshot))
    }

    /// On a thread of its own, so that a slow disk holds up no call.
    pub(crate) fn spawn(mut self, process: Weak<Process>) -> Result<(), String> {
        let runtime = tokio::runtime::Handle::current();
        let follow = move || {
            let _context = runtime.enter();
            loop {
                let _ = self.wake.1.recv_timeout(POLL_INTERVAL);
                let Some(process) = process.upgrade() else {
                    return;
                };
                if self.poll() {
                    match self.snapshot(Some(&process.snapshot.load())) {
                        Ok(snapshot) => process.snapshot.store(Arc::new(snapshot)),
                        Err(error) => tracing::error!(error, "cannot apply the change"),
                    }
                }
            }
        };
        let thread = std::thread::Builder::new()
            .name("reload".into())
            .spawn(follow);
        thread
            .map(drop)
            .map_err(|error| format!("cannot start a thread: {error}"))
    }

    /// Returns whether anything changed.
    fn poll(&mut self) -> bool {
        let config_changed = self.written.poll(Some(&self.file)) | self.adopt();
        let config = Arc::clone(&self.in_force);
        config_changed
            | self.poll_certificate(&config)
            | self.client_trust.poll(config.client_certificates.as_ref())
            | self.upstream.poll(Some(&config.upstream))
            | self.pod_token.poll(PodToken::of(&config).as_ref())
    }

    /// A ConfigMap changes before the pod that mounts a new Secret exists. Enforcing without that Secret would
    /// refuse rightful calls, so a new configuration waits until the files that it adds can be loaded.
    fn adopt(&mut self) -> bool {
        let Some(written) = self
            .written
            .value
            .clone()
            .filter(|written| *written != self.in_force)
        else {
            return self.blocked.take().is_some();
        };
        let pair_in_files = Some(&written.tls).filter(|tls| !tls.files().is_empty());
        let blocked = (self.certificate.can_switch_to(pair_in_files))
            .and_then(|()| {
                self.client_trust
                    .can_switch_to(written.client_certificates.as_ref())
            })
            .and_then(|()| self.upstream.can_switch_to(Some(&written.upstream)))
            .and_then(|()| recipes::new_key_files_load(&self.in_force, &written))
            .map_err(|problem| format!("the new configuration waits for a file: {problem}"))
            .err();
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

    fn poll_certificate(&mut self, config: &Config) -> bool {
        let is_changed = if let TlsSource::Secret(name) = &config.tls.source {
            let directory = &config.service_account_dir;
            self.secret
                .take_if(|followed| !followed.is_for(name, directory));
            let followed = self
                .secret
                .get_or_insert_with(|| FollowedSecret::start(name, directory, self.wake.0.clone()));
            followed
                .latest()
                .is_some_and(|contents| self.certificate.accept(&config.tls, contents))
        } else {
            self.secret = None;
            self.certificate.poll(Some(&config.tls))
        };
        let serving = self.certificate.value.as_ref();
        match serving.and_then(|serving| serving.renewed(&config.tls.issue_for, SystemTime::now()))
        {
            Some(Ok(renewed)) => self.certificate.value = Some(Arc::new(renewed)),
            Some(Err(problem)) => self.certificate.problem = Some(problem),
            None => return is_changed,
        }
        true
    }

    /// Keys, history and reservations carry over from `previous`.
    fn snapshot(&self, previous: Option<&Snapshot>) -> Result<Snapshot, String> {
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
        let config_status = (
            ConfigFile::COMPONENT,
            self.written.problem.clone().or(self.blocked.clone()),
        );
        let others = [
            self.certificate.status(),
            self.client_trust.status(),
            self.upstream.status(),
            self.pod_token.status(),
        ];
        Ok(Snapshot {
            tls,
            certificate: self.certificate.value.clone(),
            client_trust: self.client_trust.value.clone(),
            upstream: self.upstream.value.clone(),
            keyring: previous
                .map(|old| old.keyring.clone())
                .unwrap_or_default()
                .updated(origins, limits),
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
