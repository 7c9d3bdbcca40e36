//! Everything that `serve` loads from files. `check` runs the same loaders.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use webhook_auth_proxy_config::{
    Config, Issuer, KeyLocation, TlsSource, decode_text, {self as config},
};

use super::mounted::Recipe;
use crate::{
    control::{certificate::Serving, issuing::Authority, keys},
    data::upstream::Upstream,
    files,
    files::in_file,
};
use webhook_auth_proxy_auth::{ClientCa, Jwks, pki};

fn only(contents: &[Vec<u8>]) -> &[u8] {
    contents.first().map_or(&[], Vec::as_slice)
}

#[derive(Clone, PartialEq)]
pub struct ConfigFile(pub PathBuf);

impl ConfigFile {
    pub fn open(path: &Path) -> Result<Config, String> {
        Self(path.to_owned()).load_now()
    }
}

impl Recipe for ConfigFile {
    type Value = Config;
    const COMPONENT: &str = "config";

    fn files(&self) -> Vec<&Path> {
        vec![&self.0]
    }

    fn load(&self, contents: &[Vec<u8>], _: Option<&Config>) -> Result<Config, String> {
        let directory = self.0.parent().unwrap_or(Path::new(""));
        Config::parse(only(contents), directory)
            .map_err(|error| format!("{} is not valid\n{error}", self.0.display()))
    }
}

impl Recipe for config::Tls {
    type Value = Serving;
    const COMPONENT: &str = "certificate";

    fn files(&self) -> Vec<&Path> {
        match &self.source {
            TlsSource::Files(pair) => vec![&pair.cert_file, &pair.key_file],
            TlsSource::Secret(_) => Vec::new(),
        }
    }

    fn load(&self, contents: &[Vec<u8>], previous: Option<&Serving>) -> Result<Serving, String> {
        let (cert_name, key_name) = match &self.source {
            TlsSource::Files(pair) => (pair.cert_file.clone(), pair.key_file.clone()),
            TlsSource::Secret(name) => (
                Path::new(name).join("tls.crt"),
                Path::new(name).join("tls.key"),
            ),
        };
        let [cert, key] = contents else {
            return Err("a certificate needs its key".into());
        };
        let chain = pki::certificates(cert).map_err(in_file(&cert_name))?;
        let key = pki::private_key(key).map_err(in_file(&key_name))?;
        if self.issue_for.is_empty() {
            return Serving::new(chain, key).map_err(in_file(&key_name));
        }
        let previous = previous
            .and_then(|serving| serving.renewal.as_ref())
            .map(|(authority, _)| &**authority);
        Authority::new(chain, key)
            .map_err(in_file(&cert_name))?
            .issue(&self.issue_for, previous, SystemTime::now())
    }
}

impl Recipe for config::ClientCertificates {
    type Value = ClientCa;
    const COMPONENT: &str = "client_ca";

    fn files(&self) -> Vec<&Path> {
        vec![&self.ca_file]
    }

    fn load(&self, contents: &[Vec<u8>], _: Option<&ClientCa>) -> Result<ClientCa, String> {
        ClientCa::new(only(contents)).map_err(in_file(&self.ca_file))
    }
}

/// For `explain`, which reads it once.
pub fn load_client_ca(config: &Config) -> Result<Option<Arc<ClientCa>>, String> {
    let settings = config.client_certificates.as_ref();
    settings
        .map(|settings| settings.load_now().map(Arc::new))
        .transpose()
}

impl Recipe for config::Upstream {
    type Value = Upstream;
    const COMPONENT: &str = "upstream";

    fn files(&self) -> Vec<&Path> {
        Upstream::files(self)
    }

    fn load(&self, contents: &[Vec<u8>], _: Option<&Upstream>) -> Result<Upstream, String> {
        Upstream::new(self, contents)
    }
}

/// Fetches read the pod's token for themselves. It is followed here only to learn whether the cluster is EKS.
#[derive(Clone, PartialEq)]
pub(super) struct PodToken(PathBuf);

impl PodToken {
    pub(super) fn of(config: &Config) -> Option<Self> {
        config
            .issuers
            .contains(&Issuer::Cluster)
            .then(|| Self(config.service_account_dir.join("token")))
    }
}

impl Recipe for PodToken {
    type Value = Option<String>;
    const COMPONENT: &str = "pod_token";

    fn files(&self) -> Vec<&Path> {
        vec![&self.0]
    }

    fn load(&self, contents: &[Vec<u8>], _: Option<&Self::Value>) -> Result<Self::Value, String> {
        match decode_text(only(contents))
            .map_err(in_file(&self.0))?
            .trim()
        {
            "" => Err(format!("{} is empty", self.0.display())),
            token => Ok(keys::eks_issuer(token)),
        }
    }
}

/// What `check` finds in the files that a configuration names.
#[derive(Default)]
pub struct Preflight {
    /// Files that are missing or empty here, and may be filled in the pod.
    pub absent: Vec<PathBuf>,
    pub errors: Vec<String>,
}

pub fn preflight(config: &Config) -> Preflight {
    let mut found = Preflight::default();
    found.recipe(Some(&config.tls));
    found.recipe(config.client_certificates.as_ref());
    found.recipe(Some(&config.upstream));
    config
        .issuers
        .iter()
        .for_each(|issuer| found.issuer(issuer));
    found
}

/// Whether the issuers that `new` adds or changes have their files.
pub(super) fn new_key_files_load(old: &Config, new: &Config) -> Result<(), String> {
    let mut found = Preflight::default();
    new.issuers
        .iter()
        .filter(|issuer| !old.issuers.contains(issuer))
        .for_each(|issuer| found.issuer(issuer));
    let absent = found
        .absent
        .iter()
        .map(|path| format!("{} is missing or empty", path.display()));
    absent.chain(found.errors).next().map_or(Ok(()), Err)
}

impl Preflight {
    fn issuer(&mut self, issuer: &Issuer) {
        let Issuer::External { keys, ca_file, .. } = issuer else {
            return;
        };
        if let KeyLocation::File(path) = keys {
            self.files(vec![path], || {
                Jwks::parse(&files::read(path)?).map_err(in_file(path))
            });
        }
        if let Some(path) = ca_file {
            self.files(vec![path], || {
                pki::certificates(&files::read(path)?).map_err(in_file(path))
            });
        }
    }

    fn recipe(&mut self, recipe: Option<&impl Recipe>) {
        if let Some(recipe) = recipe.filter(|recipe| !recipe.files().is_empty()) {
            self.files(recipe.files(), || recipe.load_now());
        }
    }

    fn files<T>(&mut self, paths: Vec<&Path>, load: impl FnOnce() -> Result<T, String>) {
        let absent: Vec<_> = paths
            .into_iter()
            .filter(|path| !path.metadata().is_ok_and(|file| file.len() > 0))
            .collect();
        if absent.is_empty() {
            self.errors.extend(load().err());
        }
        self.absent.extend(absent.into_iter().map(Path::to_owned));
    }
}
