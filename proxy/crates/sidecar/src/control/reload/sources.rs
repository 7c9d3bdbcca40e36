//! Everything that `serve` loads from files. `check` runs the same loaders.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use rustls::pki_types::PrivateKeyDer;
use webhook_auth_proxy_auth::{ClientCa, Jwks};
use webhook_auth_proxy_config::{self as config, Config, Issuer, KeyLocation, TlsSource};
use webhook_auth_proxy_pki::{self as pki, Chain};

use super::{
    error::LoadError,
    mounted::{Disk, FileSource},
};
use crate::{
    control::{
        certificate::{Serving, issuing::Authority, search::find_pair},
        keys,
    },
    data::upstream::Upstream,
    files::{self, in_file},
};

fn only(contents: &[Vec<u8>]) -> &[u8] {
    contents.first().map_or(&[], Vec::as_slice)
}

#[derive(Clone, PartialEq)]
pub struct ConfigFile(pub PathBuf);

impl ConfigFile {
    pub fn open(path: &Path) -> Result<Config, LoadError> {
        Self(path.to_owned()).load_blocking()
    }
}

impl FileSource for ConfigFile {
    type Value = Config;
    const COMPONENT: &str = "config";

    fn files(&self) -> Vec<&Path> {
        vec![&self.0]
    }

    fn load(
        &self,
        contents: &[Vec<u8>],
        _: Option<&Config>,
        _: SystemTime,
    ) -> Result<Config, LoadError> {
        let directory = self.0.parent().unwrap_or(Path::new(""));
        Config::parse(only(contents), directory).map_err(|cause| LoadError::Config {
            path: self.0.clone(),
            cause: cause.into(),
        })
    }
}

impl FileSource for config::Tls {
    type Value = Serving;
    const COMPONENT: &str = "certificate";

    fn files(&self) -> Vec<&Path> {
        match &self.source {
            TlsSource::Files(pair) => vec![&pair.cert_file, &pair.key_file],
            TlsSource::Secret(_) => Vec::new(),
        }
    }

    fn directory(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    fn load(
        &self,
        contents: &[Vec<u8>],
        previous: Option<&Serving>,
        now: SystemTime,
    ) -> Result<Serving, LoadError> {
        let (cert_name, key_name) = match (&self.directory, &self.source) {
            (Some(directory), _) => (directory.clone(), directory.clone()),
            (None, TlsSource::Files(pair)) => (pair.cert_file.clone(), pair.key_file.clone()),
            (None, TlsSource::Secret(name)) => (
                Path::new(name).join("tls.crt"),
                Path::new(name).join("tls.key"),
            ),
        };
        let search = || find_pair(contents, self, now);
        let (chain, key) = match (&self.directory, &self.source, contents) {
            (None, TlsSource::Files(_), [cert, key]) => {
                named_pair((&cert_name, cert), (&key_name, key))?
            }
            (None, _, [cert, key]) => named_pair((&cert_name, cert), (&key_name, key))
                .or_else(|error| search().ok_or(error))?,
            _ => search().ok_or_else(|| no_pair(self, contents))?,
        };
        if self.issue_for.is_empty() {
            return Ok(Serving::new(chain, key).map_err(in_file(&key_name))?);
        }
        let authority = Authority::new(chain, key).map_err(in_file(&cert_name))?;
        Ok(authority.issue(&self.issue_for, previous, now)?)
    }
}

fn named_pair(
    cert: (&Path, &[u8]),
    key: (&Path, &[u8]),
) -> Result<(Chain, PrivateKeyDer<'static>), LoadError> {
    Ok((
        pki::certificates(cert.1).map_err(in_file(cert.0))?,
        pki::private_key(key.1).map_err(in_file(key.0))?,
    ))
}

fn no_pair(settings: &config::Tls, contents: &[Vec<u8>]) -> LoadError {
    let place = match (&settings.directory, &settings.source) {
        (Some(directory), _) => directory.display().to_string(),
        (None, TlsSource::Secret(name)) => format!("Secret {name}"),
        (None, TlsSource::Files(pair)) => pair.cert_file.display().to_string(),
    };
    if contents.iter().all(Vec::is_empty) {
        LoadError::NoFilesYet(place)
    } else {
        LoadError::NoPair(place)
    }
}

impl FileSource for config::ClientCertificates {
    type Value = ClientCa;
    const COMPONENT: &str = "client_ca";

    fn files(&self) -> Vec<&Path> {
        vec![&self.ca_file]
    }

    fn load(
        &self,
        contents: &[Vec<u8>],
        _: Option<&ClientCa>,
        _: SystemTime,
    ) -> Result<ClientCa, LoadError> {
        Ok(ClientCa::new(only(contents)).map_err(in_file(&self.ca_file))?)
    }
}

/// For `explain`, which reads it once.
pub fn load_client_ca(config: &Config) -> Result<Option<Arc<ClientCa>>, LoadError> {
    let settings = config.client_certificates.as_ref();
    settings
        .map(|settings| settings.load_blocking().map(Arc::new))
        .transpose()
}

impl FileSource for config::Upstream {
    type Value = Upstream;
    const COMPONENT: &str = "upstream";

    fn files(&self) -> Vec<&Path> {
        Upstream::files(self)
    }

    fn load(
        &self,
        contents: &[Vec<u8>],
        _: Option<&Upstream>,
        _: SystemTime,
    ) -> Result<Upstream, LoadError> {
        Ok(Upstream::new(self, contents)?)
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

impl FileSource for PodToken {
    type Value = Option<String>;
    const COMPONENT: &str = "pod_token";

    fn files(&self) -> Vec<&Path> {
        vec![&self.0]
    }

    fn load(
        &self,
        contents: &[Vec<u8>],
        _: Option<&Self::Value>,
        _: SystemTime,
    ) -> Result<Self::Value, LoadError> {
        Ok(keys::eks_issuer(&files::word(&self.0, only(contents))?))
    }
}

/// A file that an issuer names. Fetches read it for themselves; here it is only tried.
#[derive(Clone, PartialEq)]
pub(super) enum KeyFile<'a> {
    Jwks(&'a Path),
    Ca(&'a Path),
}

impl<'a> KeyFile<'a> {
    pub(super) fn of(issuer: &'a Issuer) -> Vec<Self> {
        let Issuer::External { keys, ca_file, .. } = issuer else {
            return Vec::new();
        };
        let jwks = match keys {
            KeyLocation::File(path) => Some(Self::Jwks(path)),
            KeyLocation::Url(_) | KeyLocation::Discovery => None,
        };
        jwks.into_iter()
            .chain(ca_file.as_deref().map(Self::Ca))
            .collect()
    }

    pub(super) async fn try_load(
        &self,
        disk: &impl Disk,
        now: SystemTime,
    ) -> Result<(), LoadError> {
        let (Self::Jwks(path) | Self::Ca(path)) = *self;
        match disk.read(path).await {
            Ok(contents) if contents.is_empty() => Err(LoadError::Absent(path.to_owned())),
            Ok(contents) => self.load(&[contents], None, now),
            Err(files::Error::Unreadable { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
                Err(LoadError::Absent(path.to_owned()))
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl FileSource for KeyFile<'_> {
    type Value = ();
    const COMPONENT: &'static str = "keys";

    fn files(&self) -> Vec<&Path> {
        let (Self::Jwks(path) | Self::Ca(path)) = self;
        vec![path]
    }

    fn load(&self, contents: &[Vec<u8>], _: Option<&()>, _: SystemTime) -> Result<(), LoadError> {
        match self {
            Self::Jwks(path) => {
                Jwks::parse(only(contents))
                    .map_err(in_file(path))
                    .map_err(LoadError::Jwks)?;
            }
            Self::Ca(path) => {
                pki::certificates(only(contents)).map_err(in_file(path))?;
            }
        }
        Ok(())
    }
}
