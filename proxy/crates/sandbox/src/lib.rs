//! Throwaway stand-ins for a cluster, on loopback: a CA, an issuer and a webhook. For `demo` and the tests.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod ca;
mod issuer;
mod server;
mod token;
mod version1;
mod webhook;

pub use ca::{Ca, Pair};
pub use issuer::OidcIssuer;
pub use server::{Reply, Seen, TestServer};
pub use token::{Algorithm, SUBJECT, SigningKey, webhook_claims};
pub use webhook::{Webhook, allow, review};

/// Nothing here is expected to fail, so any error will do as long as it can be shown.
pub type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
