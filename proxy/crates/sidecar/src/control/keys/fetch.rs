//! One fetch from one origin of keys.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
    time::{Duration, SystemTime},
};

use reqwest::Url;
use serde::Deserialize;
use webhook_auth_proxy_auth::{Jwks, JwksError, KeySet};
use webhook_auth_proxy_config::{Config, Issuer, KeyLocation};
use webhook_auth_proxy_status::clip;

use crate::{
    control::{
        api::{self, ApiServer},
        http,
    },
    files::{self, InFile, in_file},
    keyring::{Fetch, Fetched},
};

const DISCOVERY_PATH: &str = "/.well-known/openid-configuration";
const FILE_POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
pub struct Origin {
    issuer: Issuer,
    service_account_dir: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error(transparent)]
    Http(#[from] http::Error),
    #[error(transparent)]
    Cluster(#[from] api::Error),
    #[error("{0}")]
    Jwks(JwksError),
    #[error(transparent)]
    JwksFile(#[from] InFile<JwksError>),
    #[error("the discovery document is not JSON with issuer and jwks_uri")]
    NotDiscovery,
    #[error("{} is not a URL: {cause}", clip(.text))]
    NotUrl {
        text: String,
        cause: <Url as FromStr>::Err,
    },
    #[error("{url} is for the issuer {}. Write `issuer` exactly so", clip(.found))]
    OtherIssuer { url: Box<Url>, found: String },
    #[error("{url} points to {jwks_url}, which is not https. Set jwksUrl or jwksFile")]
    NotHttps { url: Box<Url>, jwks_url: Box<Url> },
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

impl Origin {
    pub fn new(issuer: Issuer, config: &Config) -> Self {
        Self {
            issuer,
            service_account_dir: config.service_account_dir.clone(),
        }
    }

    pub fn name(&self) -> &str {
        match &self.issuer {
            Issuer::Cluster => "cluster",
            Issuer::External { name, .. } => name,
        }
    }

    pub fn is_cluster(&self) -> bool {
        self.issuer == Issuer::Cluster
    }

    pub(super) fn has_issuer_of(&self, other: &Self) -> bool {
        (self.is_cluster(), self.name()) == (other.is_cluster(), other.name())
    }

    /// A file is cheap to read, so it is followed more closely than `configured`.
    pub(super) fn refresh_interval(&self, configured: Duration) -> Duration {
        match self.issuer {
            Issuer::External {
                keys: KeyLocation::File(_),
                ..
            } => configured.min(FILE_POLL_INTERVAL),
            _ => configured,
        }
    }

    /// What stands in until the first fetch succeeds.
    pub fn without_keys(&self) -> KeySet {
        let issuers = if self.is_cluster() {
            Vec::new()
        } else {
            vec![self.name().to_owned()]
        };
        KeySet::new(issuers, Vec::new(), SystemTime::UNIX_EPOCH)
    }

    pub async fn fetch(&self) -> Result<Fetched, FetchError> {
        let (issuers, jwks) = match &self.issuer {
            Issuer::Cluster => from_cluster(&self.service_account_dir).await?,
            Issuer::External {
                name,
                keys,
                ca_file,
            } => {
                let jwks = match keys {
                    KeyLocation::File(path) => Jwks::parse(&files::read_in_background(path).await?)
                        .map_err(in_file(path))?,
                    KeyLocation::Url(url) => parse_jwks(&get(url, ca_file.as_deref()).await?)?,
                    KeyLocation::Discovery => discover(name, ca_file.as_deref()).await?,
                };
                (vec![name.clone()], jwks)
            }
        };
        Ok(Fetched {
            set: KeySet::new(issuers, jwks.keys, SystemTime::now()),
            skipped: jwks.skipped,
        })
    }
}

impl Fetch for Origin {
    type Error = FetchError;

    fn name(&self) -> &str {
        self.name()
    }

    fn is_cluster(&self) -> bool {
        self.is_cluster()
    }

    async fn fetch(&self) -> Result<Fetched, FetchError> {
        self.fetch().await
    }
}

/// The advertised `jwks_uri` is the server's outside address, which pods often cannot reach, so it is not used.
async fn from_cluster(service_account_dir: &Path) -> Result<(Vec<String>, Jwks), FetchError> {
    let server = ApiServer::connect(service_account_dir).await?;
    let jwks = parse_jwks(&server.get("/openid/v1/jwks").await?)?;
    let advertised = parse_discovery(&server.get(DISCOVERY_PATH).await?)?.issuer;
    // While a cluster changes its issuer, the pod's token has the old name and new tokens the advertised one.
    let previous = server.pod_issuer().filter(|issuer| *issuer != advertised);
    Ok((std::iter::once(advertised).chain(previous).collect(), jwks))
}

async fn discover(issuer: &str, ca_file: Option<&Path>) -> Result<Jwks, FetchError> {
    let parse_url = |text: &str| {
        Url::parse(text).map_err(|cause| FetchError::NotUrl {
            text: text.to_owned(),
            cause,
        })
    };
    let url = parse_url(&format!("{}{DISCOVERY_PATH}", issuer.trim_end_matches('/')))?;
    let discovery = parse_discovery(&get(&url, ca_file).await?)?;
    if discovery.issuer != issuer {
        return Err(FetchError::OtherIssuer {
            url: url.into(),
            found: discovery.issuer,
        });
    }
    let jwks_url = parse_url(&discovery.jwks_uri)?;
    if jwks_url.scheme() != "https" && !(http::is_local(&url) && http::is_local(&jwks_url)) {
        return Err(FetchError::NotHttps {
            url: url.into(),
            jwks_url: jwks_url.into(),
        });
    }
    parse_jwks(&get(&jwks_url, ca_file).await?)
}

fn parse_discovery(document: &[u8]) -> Result<Discovery, FetchError> {
    serde_json::from_slice(document).or(Err(FetchError::NotDiscovery))
}

fn parse_jwks(document: &[u8]) -> Result<Jwks, FetchError> {
    Jwks::parse(document).map_err(FetchError::Jwks)
}

/// Without credentials.
async fn get(url: &Url, ca_file: Option<&Path>) -> Result<Vec<u8>, FetchError> {
    let ca = match ca_file {
        Some(path) => Some(files::read_in_background(path).await?),
        None => None,
    };
    let client = http::client(ca, !http::is_local(url)).await?;
    Ok(http::document(client.get(url.clone())).await?)
}
