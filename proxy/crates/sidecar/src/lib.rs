//! The serving process. `data` answers calls and never blocks. `control` has a thread of its own, and may
//! import `data`. The other modules import neither.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod callers;
mod control;
mod data;
pub mod files;
mod keyring;
mod lifecycle;
mod runtime;
pub mod telemetry;
mod traffic;

use std::{net::SocketAddr, path::Path, sync::Arc};

use webhook_auth_proxy_config::Config;

use self::{
    control::{
        Control,
        shutdown::{self, Signals},
    },
    data::{accept::accept, listener},
};
pub use self::{
    control::{
        StartError, keys,
        reload::{ConfigFile, LoadError, load_client_ca, load_front_proxy, preflight},
    },
    runtime::runtime,
};

pub struct Server {
    control: Control,
    signals: Signals,
}

impl Server {
    /// Binds and starts serving. Only a port that cannot be bound stops it: files and keys may come later.
    pub async fn start(path: &Path, config: Config) -> Result<Self, StartError> {
        let signals = Signals::new().map_err(StartError::Signals)?;
        runtime::raise_open_file_limit();
        runtime::warn_of_few_files(config.limits.max_connections);
        let listeners = listener::bind(&config.listen).map_err(StartError::Listen)?;
        let mode = config.mode.as_str();
        let control =
            Control::start(path.to_owned(), config, listener::addresses(&listeners)).await?;
        for listener in listeners {
            tokio::spawn(accept(listener, Arc::clone(&control.process)));
        }
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            mode,
            listen = comma_separated(&control.process.addresses),
            admin = comma_separated(&control.admin_addresses),
            "listening"
        );
        Ok(Self { control, signals })
    }

    pub fn addresses(&self) -> &[SocketAddr] {
        &self.control.process.addresses
    }

    /// Serves until a signal has come and the calls in flight are done.
    pub async fn run(self) {
        shutdown::run(&self.control.process, self.signals).await;
    }
}

fn comma_separated(addresses: &[SocketAddr]) -> String {
    let addresses: Vec<_> = addresses.iter().map(ToString::to_string).collect();
    addresses.join(",")
}
