//! Signing keys: where they come from, and keeping them fresh away from the request's path.

mod cluster;
mod fetch;
mod http;
mod source;

use std::sync::Arc;

pub use cluster::{ApiServer, eks_issuer};
pub use fetch::Origin;
pub use source::{COOLDOWN, Refresh, Source};
use webhook_auth_proxy_config::{Config, Issuer, KeyLocation, Limits};

use webhook_auth_proxy_auth::KeySet;

/// The origins of keys for a configuration. `eks_issuer` is the pod's own `iss`, if it is one of EKS's.
pub fn origins(config: &Config, eks_issuer: Option<&str>) -> Vec<Origin> {
    let is_listed = |wanted: &str| {
        config
            .issuers
            .iter()
            .any(|issuer| matches!(issuer, Issuer::External { name, .. } if name == wanted))
    };
    // The API server of an EKS cluster may not list the keys that sign its tokens.
    let eks = eks_issuer
        .filter(|name| config.issuers.contains(&Issuer::Cluster) && !is_listed(name))
        .map(|name| Issuer::External {
            name: name.to_owned(),
            keys: KeyLocation::Discovery,
            ca_file: None,
        });
    config
        .issuers
        .iter()
        .cloned()
        .chain(eks)
        .map(|issuer| Origin::new(issuer, config))
        .collect()
}

#[derive(Clone, Default)]
pub struct Keyring(Vec<Arc<Source>>);

impl Keyring {
    /// A keyring for `origins`. Sources that this one has already carry on, with their keys.
    pub fn updated(&self, origins: Vec<Origin>, limits: &Limits) -> Self {
        // Keys must not grow stale between two fetches that succeed.
        let interval = limits.key_refresh_interval.min(limits.max_key_age / 3);
        let source = |origin: Origin| match self.0.iter().find(|source| *source.origin() == origin)
        {
            Some(running) => {
                running.set_interval(interval);
                Arc::clone(running)
            }
            None => {
                // A mistyped URL must not take an issuer's keys away.
                let before = self
                    .0
                    .iter()
                    .find(|source| source.origin().has_issuer_of(&origin));
                let keys =
                    before.map_or_else(|| Arc::new(origin.without_keys()), |source| source.keys());
                Arc::new(Source::start(origin, keys, interval))
            }
        };
        Self(origins.into_iter().map(source).collect())
    }

    pub fn sources(&self) -> &[Arc<Source>] {
        &self.0
    }

    pub fn sets(&self) -> Vec<Arc<KeySet>> {
        self.0.iter().map(|source| source.keys()).collect()
    }

    /// Asks for fresh keys for `issuer`. An issuer that nobody knows may be the cluster's new name.
    pub fn refresh(&self, issuer: &str) -> Vec<Refresh> {
        let is_known = self.0.iter().any(|source| source.keys().may_be_for(issuer));
        let is_concerned = |source: &&Arc<Source>| {
            if is_known {
                source.keys().may_be_for(issuer)
            } else {
                source.origin().is_cluster()
            }
        };
        self.0
            .iter()
            .filter(is_concerned)
            .filter_map(|source| source.refresh())
            .collect()
    }
}
