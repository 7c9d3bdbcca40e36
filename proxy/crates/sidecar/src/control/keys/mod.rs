//! Signing keys: where they come from, and keeping them fresh away from the request's path.

mod eks;
mod fetch;

use std::{sync::Arc, time::Duration};

use webhook_auth_proxy_config::{Config, Issuer, KeyLocation, Limits};

pub use self::{
    eks::eks_issuer,
    fetch::{FetchError, Origin},
};
use crate::keyring::{Keyring, Source};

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

/// The origins that are being fetched from.
#[derive(Default)]
pub(crate) struct Sources(Vec<(Origin, Arc<Source>)>);

impl Sources {
    /// Changes over to `origins`. Those that are running already carry on, with their keys.
    pub(crate) fn update(&mut self, origins: Vec<Origin>, limits: &Limits) -> Keyring {
        // Keys must not grow stale between two fetches that succeed.
        let interval = limits.key_refresh_interval.min(limits.max_key_age / 3);
        let with_source = |origin: Origin| {
            let source = self.source_for(&origin, origin.refresh_interval(interval));
            (origin, source)
        };
        self.0 = origins.into_iter().map(with_source).collect();
        Keyring::new(
            self.0
                .iter()
                .map(|(_, source)| Arc::clone(source))
                .collect(),
        )
    }

    fn source_for(&self, origin: &Origin, interval: Duration) -> Arc<Source> {
        if let Some((_, running)) = self.0.iter().find(|(old, _)| old == origin) {
            running.set_interval(interval);
            return Arc::clone(running);
        }
        // A mistyped URL must not take an issuer's keys away.
        let keys = match self.0.iter().find(|(old, _)| old.has_issuer_of(origin)) {
            Some((_, before)) => before.keys(),
            None => Arc::new(origin.without_keys()),
        };
        Arc::new(Source::start(origin.clone(), keys, interval))
    }
}
