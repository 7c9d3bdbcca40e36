//! A sidecar that lets only the Kubernetes API server call an admission webhook.
//!
//! The product is the binary, and [`main`] is all that this library promises. Imports point one way:
//! `cli` → `serve` → `keys` → `auth` → the configuration crate.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod auth;
mod cli;
mod doctor;
mod explain;
mod files;
mod inject;
mod keys;
mod lock;
mod manifest;
mod pki;
mod sandbox;
mod serve;
mod telemetry;

pub use cli::main;

/// For the project's own tests, benchmarks and fuzz targets. It changes without notice.
#[doc(hidden)]
pub mod internals {
    pub use crate::{
        auth::{Bearer, Call, Certificate, Depth, Jwks, KeySet, Keys, Reason, Review, Trail},
        doctor::FINDINGS,
        manifest::Stream,
        pki::{certificates, private_key, provider},
        sandbox::*,
        telemetry::metric::ALL as METRICS,
    };
}
