//! Every reason for `inject` to stop, gathered from its steps.

use super::{
    aggregator::AggregatorError,
    capture::CaptureError,
    certificate::CertificateError,
    configuration::ConfigurationError,
    discovery::DiscoveryError,
    preflight::{Conflict, Unsupported},
    questions::Questions,
    sidecar::SidecarError,
    undo::UndoError,
};
use crate::manifest::ParseError;

/// Why there is no output.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the input has the sidecar already, and patches need the manifests without it. Run `uninject` first"
    )]
    AlreadyInjected,
    #[error("{workload}: {problem}")]
    Workload {
        workload: String,
        problem: Box<WorkloadError>,
    },
    #[error("{0}")]
    Questions(Questions),
    #[error(transparent)]
    Parse(#[from] ParseError),
    #[error(transparent)]
    Undo(#[from] UndoError),
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error(transparent)]
    Conflict(#[from] Conflict),
}

/// Why one workload cannot be injected. It says nothing about the others.
#[derive(Debug, thiserror::Error)]
pub enum WorkloadError {
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    #[error(transparent)]
    Capture(#[from] CaptureError),
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error(transparent)]
    Configuration(#[from] ConfigurationError),
    #[error(transparent)]
    Sidecar(#[from] SidecarError),
    #[error(transparent)]
    Aggregator(#[from] AggregatorError),
}

impl WorkloadError {
    /// Whether its answer would be wrong for the other workloads.
    pub(super) fn is_about_one_workload(&self) -> bool {
        !matches!(
            self,
            Self::Unsupported(Unsupported::ClientCertificates { .. })
                | Self::Capture(CaptureError::Redirect(_))
                | Self::Configuration(_)
                | Self::Aggregator(_)
        )
    }

    /// The arguments that settle it, with capitals where the user must choose. None if the manifests must change.
    pub(super) fn answer(&self) -> Vec<String> {
        let words: &[&str] = match self {
            Self::Unsupported(Unsupported::ClientCertificates { name }) => &["--ignore-flag", name],
            Self::Unsupported(Unsupported::InitContainer { .. }) => &["--container", "NAME"],
            Self::Unsupported(Unsupported::FlagForWhichContainer { .. }) => {
                &["--container", "NAME"]
            }
            Self::Capture(CaptureError::HostNetwork) => &["--close-bypass", "none"],
            Self::Capture(CaptureError::Redirect(_)) => &["--redirect-image", "IMAGE"],
            Self::Configuration(ConfigurationError::Origin(_))
            | Self::Aggregator(AggregatorError::NoNamespace) => &["--namespace", "NAMESPACE"],
            Self::Certificate(
                CertificateError::KeysMissing { .. } | CertificateError::NoPem { .. },
            ) => &["--tls-keys", "CERT,KEY"],
            Self::Certificate(_) => &["--tls-secret", "NAME"],
            _ => &[],
        };
        words.iter().map(|&word| word.to_owned()).collect()
    }
}
