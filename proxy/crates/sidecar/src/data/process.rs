//! What calls read and the control thread keeps up to date.

use std::{net::SocketAddr, sync::Arc, time::SystemTime};

use arc_swap::ArcSwap;
use rustls::{ServerConfig, sign::CertifiedKey};
use webhook_auth_proxy_auth::{ClientCa, FrontProxy};
use webhook_auth_proxy_config::Config;

use super::{budget::Budget, slots::Slots, upstream::Upstream};
use crate::{keyring::Keyring, lifecycle::Lifecycle, runtime, traffic::Traffic};

/// What outlives every reload.
pub(crate) struct Process {
    pub snapshot: ArcSwap<Snapshot>,
    pub slots: Slots,
    pub lifecycle: Lifecycle,
    pub addresses: Vec<SocketAddr>,
    pub started_at: SystemTime,
}

impl Process {
    pub(crate) fn new(snapshot: Snapshot, addresses: Vec<SocketAddr>) -> Self {
        Self {
            snapshot: ArcSwap::from_pointee(snapshot),
            slots: Slots::new(runtime::max_open_connections()),
            lifecycle: Lifecycle::default(),
            addresses,
            started_at: SystemTime::now(),
        }
    }
}

/// All that one request is judged by.
pub(crate) struct Snapshot {
    pub config: Arc<Config>,
    pub tls: Arc<ServerConfig>,
    /// `None` while a throwaway certificate is served.
    pub certificate: Option<ServedCertificate>,
    pub client_trust: Option<Arc<ClientCa>>,
    pub front_proxy: Option<Arc<FrontProxy>>,
    pub upstream: Option<Arc<Upstream>>,
    pub keyring: Keyring,
    pub admission_budget: Arc<Budget>,
    pub conversion_budget: Arc<Budget>,
    pub traffic: Traffic,
    /// Each component, with its problem as `/status` shows it.
    pub components: Vec<(&'static str, Option<String>)>,
    pub restart_required: Vec<&'static str>,
}

pub(crate) struct ServedCertificate {
    pub key: Arc<CertifiedKey>,
    pub not_after: SystemTime,
}
