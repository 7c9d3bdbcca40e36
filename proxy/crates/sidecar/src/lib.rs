//! The sidecar: listeners, the request pipeline, reloads and shutdown.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod control;
mod data;
pub mod files;
mod runtime;
pub mod telemetry;
mod traffic;

pub use self::control::keys;
use self::{
    control::{admin, lifecycle},
    data::{connection, listener},
};
use std::{
    net::SocketAddr,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use arc_swap::ArcSwap;
use metrics_exporter_prometheus::PrometheusHandle;
use webhook_auth_proxy_config::Config;

pub use self::{
    control::reload::{ConfigFile, load_client_ca, preflight},
    runtime::runtime,
};
use self::{
    control::{
        lifecycle::{Lifecycle, Signals},
        reload::{Reloader, Snapshot},
    },
    data::slots::Slots,
    telemetry::metric,
};

/// What outlives every reload.
pub struct Process {
    snapshot: ArcSwap<Snapshot>,
    slots: Slots,
    lifecycle: Lifecycle,
    metrics: PrometheusHandle,
    addresses: Vec<SocketAddr>,
    started_at: SystemTime,
}

pub struct Server {
    process: Arc<Process>,
    signals: Signals,
}

impl Server {
    /// Binds and starts serving. Only a port that cannot be bound stops it: files and keys may come later.
    pub fn start(path: &Path, config: Config) -> Result<Self, String> {
        let signals = Signals::new().map_err(|error| format!("cannot handle signals: {error}"))?;
        let metrics = metric::install();
        runtime::raise_open_file_limit();
        let listeners = listener::bind("listen", &config.listen)?;
        let admin_listeners = listener::bind("admin.listen", &config.admin_listen)?;
        let (addresses, admin_addresses) = (
            listener::addresses(&listeners),
            listener::addresses(&admin_listeners),
        );
        let mode = config.mode.as_str();

        let (reloader, snapshot) = Reloader::new(path, config)?;
        let process = Arc::new(Process {
            snapshot: ArcSwap::from_pointee(snapshot),
            slots: Slots::default(),
            lifecycle: Lifecycle::default(),
            metrics,
            addresses,
            started_at: SystemTime::now(),
        });
        reloader.spawn(Arc::downgrade(&process))?;
        for listener in listeners {
            tokio::spawn(connection::accept(listener, Arc::clone(&process)));
        }
        admin::spawn(admin_listeners, &process);
        tokio::spawn(tidy(Arc::clone(&process)));

        let list = |all: &[SocketAddr]| {
            all.iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(",")
        };
        let version = env!("CARGO_PKG_VERSION");
        tracing::info!(
            version,
            mode,
            listen = list(&process.addresses),
            admin = list(&admin_addresses),
            "listening"
        );
        Ok(Self { process, signals })
    }

    pub fn addresses(&self) -> &[SocketAddr] {
        &self.process.addresses
    }

    /// Serves until a signal has come and the calls in flight are done.
    pub async fn run(self) {
        lifecycle::run(&self.process, self.signals).await;
    }
}

/// Histograms grow until they are folded, and idle upstream connections stay until they are dropped.
async fn tidy(process: Arc<Process>) {
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        process.metrics.run_upkeep();
        if let Some(upstream) = &process.snapshot.load().upstream {
            upstream.close_idle();
        }
    }
}
