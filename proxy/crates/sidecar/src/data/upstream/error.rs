use std::{error::Error, io};

use webhook_auth_proxy_auth::{Reason, Refusal};

/// The webhook's fault, and never the caller's.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("its CA, pin or client certificate is not loaded")]
    NotLoaded,
    #[error("{address}: {error}")]
    Connect { address: String, error: io::Error },
    #[error("a connection that closed before the request was written")]
    Unsent,
    #[error("{}{}", .0, .0.source().map(|cause| format!(": {cause}")).unwrap_or_default())]
    Http(#[from] hyper::Error),
    #[error(
        "a redirect to {0}, which the aggregator does not follow. Write that path in the hook, and give it a route"
    )]
    Redirect(String),
    #[error("a redirect of a review that was not held. The caller's next try will be")]
    RedirectOfStream,
    #[error("none")]
    Timeout,
}

impl Failure {
    /// If not, the caller can safely send the review again.
    pub(crate) fn may_have_had_effect(&self) -> bool {
        matches!(self, Self::Http(_) | Self::Redirect(_) | Self::Timeout)
    }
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
