use std::io;

use webhook_auth_proxy_auth::{Reason, Refusal};

use super::response::Malformed;

/// The webhook's fault, and never the caller's.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("its CA, pin or client certificate is not loaded")]
    NotLoaded,
    #[error("{address}: {error}")]
    Connect { address: String, error: io::Error },
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error("a closed connection")]
    Closed,
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("none")]
    Timeout,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Timeout => Self::new(
                Reason::UpstreamTimeout,
                "a whole answer within the caller's timeout",
                failure,
            ),
            _ => Self::new(
                Reason::UpstreamUnavailable,
                "a whole answer from the webhook",
                failure,
            ),
        }
    }
}
