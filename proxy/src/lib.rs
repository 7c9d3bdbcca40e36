//! A sidecar that lets only the Kubernetes API server call an admission webhook.
//!
//! The product is the binary, and [`main`] is all that this library promises.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cli;

pub use cli::main;

/// For the project's own tests, benchmarks and fuzz targets. It changes without notice.
#[doc(hidden)]
pub mod internals {
    pub use webhook_auth_proxy_auth::{
        Bearer, Jwks, KeySet, Keys, PeerCertificate, Reason, Routed, Trail, Trust,
    };
    pub use webhook_auth_proxy_kube::{
        inject::uninject, manifest::Stream, render::diagnostics_page,
    };
    pub use webhook_auth_proxy_pki::{certificates, private_key, provider};
    pub use webhook_auth_proxy_review::{Depth, Review, ReviewKind, ScanError, Scanner};
    pub use webhook_auth_proxy_sandbox::*;
    pub use webhook_auth_proxy_sidecar::telemetry::metric::ALL as METRICS;
}
