//! The front-proxy CA and its names: from a file, or from the ConfigMap in which API servers publish theirs.

use std::{path::Path, sync::Arc, time::SystemTime};

use serde_json::Value;
use tokio::sync::Notify;
use webhook_auth_proxy_auth::{ClientCa, FrontProxy};
use webhook_auth_proxy_config::{Config, FrontProxyFile};
use webhook_auth_proxy_pki as pki;

use super::{
    error::LoadError,
    followed::Followed,
    mounted::{Disk, FileSource, Mounted},
};
use crate::{
    control::api::{self, ApiServer, Collection, NamedObject},
    files::in_file,
};

const CONFIG_MAP: &str = "extension-apiserver-authentication";
const CA_KEY: &str = "requestheader-client-ca-file";
const CLIENT_CA_KEY: &str = "client-ca-file";
const NAMES_KEY: &str = "requestheader-allowed-names";

#[derive(Clone, PartialEq)]
pub(super) enum FrontProxySource {
    File(FrontProxyFile),
    Cluster,
}

impl FrontProxySource {
    pub(super) fn of(config: &Config) -> Option<Self> {
        let file = config.aggregator.as_ref()?.front_proxy.clone();
        Some(file.map_or(Self::Cluster, Self::File))
    }
}

impl FileSource for FrontProxySource {
    type Value = FrontProxy;
    const COMPONENT: &str = "front_proxy";

    fn files(&self) -> Vec<&Path> {
        match self {
            Self::File(file) => vec![&file.ca_file],
            Self::Cluster => Vec::new(),
        }
    }

    fn load(
        &self,
        contents: &[Vec<u8>],
        _: Option<&FrontProxy>,
        _: SystemTime,
    ) -> Result<FrontProxy, LoadError> {
        let (origin, pem, names) = match (self, contents) {
            (Self::File(file), [pem]) => (file.ca_file.as_path(), pem, file.names.clone()),
            (Self::Cluster, [pem, names, client_ca]) => {
                // A list that cannot be read must not count as the empty one, which takes every name.
                let names: Option<_> =
                    serde_json::from_slice(names).or(Err(LoadError::FrontProxyLacks(NAMES_KEY)))?;
                let names: Vec<_> = names.unwrap_or_default();
                if names.is_empty() && signs_for(pem, client_ca) {
                    return Err(LoadError::FrontProxySignsClients);
                }
                (Path::new(CONFIG_MAP), pem, names)
            }
            _ => return Err(LoadError::FrontProxyLacks(CA_KEY)),
        };
        Ok(FrontProxy {
            ca: Arc::new(ClientCa::new(pem).map_err(in_file(origin))?),
            names,
        })
    }
}

/// One source, and the last good CA that it gave.
#[derive(Default)]
pub(super) struct FrontProxyWatch {
    pub mounted: Mounted<FrontProxySource>,
    config_map: Followed,
}

impl FrontProxyWatch {
    /// Returns whether anything changed.
    pub(super) async fn poll(
        &mut self,
        config: &Config,
        disk: &impl Disk,
        wake: &Arc<Notify>,
        now: SystemTime,
    ) -> bool {
        let source = FrontProxySource::of(config);
        if source != Some(FrontProxySource::Cluster) {
            self.config_map.stop();
            return self.mounted.poll(source.as_ref(), disk, now).await;
        }
        match self
            .config_map
            .latest(config_map(&config.service_account_dir), ca_and_names, wake)
        {
            Some(contents) => self
                .mounted
                .accept(&FrontProxySource::Cluster, contents, now),
            None => false,
        }
    }
}

fn config_map(service_account_dir: &Path) -> NamedObject {
    NamedObject {
        collection: Collection::At("/api/v1/namespaces/kube-system/configmaps"),
        name: CONFIG_MAP.to_owned(),
        service_account_dir: service_account_dir.to_owned(),
    }
}

fn ca_and_names(_: &str, read: Result<&Value, api::Error>) -> Result<Vec<Vec<u8>>, LoadError> {
    let data = &read.map_err(LoadError::FrontProxyUnreadable)?["data"];
    let entry = |key| {
        data[key]
            .as_str()
            .map(Vec::from)
            .ok_or(LoadError::FrontProxyLacks(key))
    };
    let client_ca = entry(CLIENT_CA_KEY).unwrap_or_default();
    Ok(vec![entry(CA_KEY)?, entry(NAMES_KEY)?, client_ca])
}

/// Whether a certificate from one of `others` could also lead to one of `roots`: the two share a key, or a root issued it.
fn signs_for(roots: &[u8], others: &[u8]) -> bool {
    let [roots, others] = [roots, others].map(|pem| pki::certificates(pem).unwrap_or_default());
    let others: Vec<_> = others.iter().flat_map(|der| pki::parse(der)).collect();
    roots.iter().flat_map(|der| pki::parse(der)).any(|root| {
        others.iter().any(|other| {
            let is_below = other.issuer() == root.subject() && other.issuer() != other.subject();
            is_below || other.public_key().raw == root.public_key().raw
        })
    })
}

/// For `explain`, which reads it once.
pub async fn load_front_proxy(config: &Config) -> Result<Option<FrontProxy>, LoadError> {
    let Some(source) = FrontProxySource::of(config) else {
        return Ok(None);
    };
    if source != FrontProxySource::Cluster {
        return source.load_blocking().map(Some);
    }
    let directory = &config.service_account_dir;
    let server = ApiServer::connect(directory)
        .await
        .map_err(LoadError::FrontProxyUnreadable)?;
    let object = config_map(directory)
        .get(&server)
        .await
        .map_err(LoadError::FrontProxyUnreadable)?;
    let contents = ca_and_names(CONFIG_MAP, Ok(&object))?;
    source.load(&contents, None, SystemTime::now()).map(Some)
}

#[cfg(test)]
mod tests {
    use webhook_auth_proxy_sandbox::Ca;

    use super::*;

    #[test]
    fn a_ca_that_also_signs_ordinary_clients_counts_only_with_names() {
        let [own, other] = ["front proxy", "clients"].map(|name| Ca::new(name).unwrap().pem());
        let loads = |names: &str, client_ca: &str| {
            let contents = [own.as_str(), names, client_ca].map(Vec::from);
            FrontProxySource::Cluster
                .load(&contents, None, SystemTime::now())
                .is_ok()
        };
        let both = format!("{other}{own}");
        assert!(!loads("[]", &own) && !loads("null", &both));
        assert!(loads(r#"["front-proxy-client"]"#, &own) && loads("[]", &other) && loads("[]", ""));
    }
}
