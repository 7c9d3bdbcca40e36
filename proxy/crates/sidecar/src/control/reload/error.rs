//! Why a file, or a Secret, is not in force.

use std::{io::ErrorKind, path::PathBuf, sync::Arc};

use ::http::StatusCode;
use webhook_auth_proxy_auth::JwksError;
use webhook_auth_proxy_pki as pki;

use crate::{
    control::{api, certificate, http},
    data::upstream::TlsError,
    files::{self, InFile},
};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error("{} is missing or empty", .0.display())]
    Absent(PathBuf),
    #[error("{} is not valid\n{cause}", path.display())]
    Config {
        path: PathBuf,
        cause: Box<webhook_auth_proxy_config::Error>,
    },
    #[error(transparent)]
    Pem(#[from] InFile<pki::Error>),
    #[error("{0} is empty so far")]
    NoFilesYet(String),
    #[error("{0} has no PEM leaf certificate with its key. If it has only a CA, set tls.issueFor")]
    NoPair(String),
    #[error(transparent)]
    Certificate(#[from] InFile<certificate::Error>),
    #[error(transparent)]
    Issuing(#[from] certificate::Error),

    #[error(transparent)]
    Jwks(InFile<JwksError>),
    #[error(transparent)]
    Upstream(#[from] TlsError),
    #[error(
        "cannot read Secret {name}: {cause}. If it exists, the pod's service account needs `get` and `watch` on it"
    )]
    SecretUnreadable { name: String, cause: api::Error },
    #[error(
        "cannot read kube-system/extension-apiserver-authentication: {0}. Bind the Role extension-apiserver-authentication-reader to the pod's service account, or set aggregator.caFile"
    )]
    FrontProxyUnreadable(api::Error),
    #[error(
        "kube-system/extension-apiserver-authentication has no usable {0}. Set aggregator.caFile and aggregator.names"
    )]
    FrontProxyLacks(&'static str),
    #[error(
        "the cluster's front-proxy CA also signs its ordinary clients, and no names are listed, so any node could pass as the API server. Set aggregator.caFile and aggregator.names"
    )]
    FrontProxySignsClients,
    #[error(
        "the new configuration waits for the front-proxy CA, without which `enforce` would refuse the API server"
    )]
    WaitsForFrontProxy,
    #[error("the new configuration waits for a file: {0}")]
    WaitsForFile(Box<Self>),
}

/// An error that lasts from one poll to the next.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub(super) struct Problem(Arc<LoadError>);

impl Problem {
    /// Whether nothing has been written yet. Many webhooks make their Secret only once they run.
    pub(super) fn is_absence(&self) -> bool {
        match &*self.0 {
            LoadError::File(files::Error::Unreadable { cause, .. }) => {
                cause.kind() == ErrorKind::NotFound
            }
            LoadError::Pem(file) | LoadError::Upstream(TlsError::Pem(file)) => {
                matches!(file.problem, pki::Error::Empty)
            }
            LoadError::SecretUnreadable { cause, .. } => {
                matches!(
                    cause,
                    api::Error::Http(http::Error::Status(_, StatusCode::NOT_FOUND))
                )
            }
            LoadError::NoFilesYet(_) => true,
            _ => false,
        }
    }
}

impl From<LoadError> for Problem {
    fn from(error: LoadError) -> Self {
        Self(Arc::new(error))
    }
}

/// A problem is news, and worth another line in the log, only if it reads differently.
impl PartialEq for Problem {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}
