//! The signing keys in force, and the way for a call to ask for fresh ones.

mod schedule;
mod source;

use std::sync::Arc;

use arc_swap::ArcSwap;
use webhook_auth_proxy_auth::KeySet;

pub(crate) use self::{
    schedule::COOLDOWN,
    source::{Fetch, Fetched, Refresh, Source},
};

pub(crate) struct Keyring {
    sources: Vec<Arc<Source>>,
    /// The last answer of [`Self::sets`], so that a call allocates only after keys have changed.
    sets: ArcSwap<Vec<Arc<KeySet>>>,
}

impl Keyring {
    pub(crate) fn new(sources: Vec<Arc<Source>>) -> Self {
        Self {
            sets: ArcSwap::new(current_sets(&sources)),
            sources,
        }
    }

    pub(crate) fn sources(&self) -> &[Arc<Source>] {
        &self.sources
    }

    pub(crate) fn sets(&self) -> Arc<Vec<Arc<KeySet>>> {
        let last = self.sets.load_full();
        let mut pairs = self.sources.iter().zip(last.iter());
        if pairs.all(|(source, set)| source.holds(set)) {
            return last;
        }
        let current = current_sets(&self.sources);
        self.sets.store(Arc::clone(&current));
        current
    }

    /// Asks for fresh keys for `issuer`. An issuer that nobody knows may be the cluster's new name.
    pub(crate) fn refresh(&self, issuer: &str) -> Vec<Refresh> {
        let sources = || self.sources.iter();
        let is_known = sources().any(|source| source.keys().may_be_for(issuer));
        let is_concerned = |source: &&Arc<Source>| {
            if is_known {
                source.keys().may_be_for(issuer)
            } else {
                source.is_cluster
            }
        };
        sources()
            .filter(is_concerned)
            .filter_map(|source| source.refresh())
            .collect()
    }
}

fn current_sets(sources: &[Arc<Source>]) -> Arc<Vec<Arc<KeySet>>> {
    Arc::new(sources.iter().map(|source| source.keys()).collect())
}
