//! Every decision about a call. There is no I/O here, and the clock is passed in.
//!
//! `serve`, `explain` and `doctor` drive the same stages. Only this crate can make a stage's value,
//! and each is the only way to the next:
//!
//! ```text
//! Request ─▶ Routed ─authenticate─▶ Authenticated ─review─▶ Reviewing ─finish─▶ Forward
//! ```
//!
//! The upstream takes nothing but a [`Forward`], head included, so skipping a check does not compile.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod body_check;
mod credential;
mod discovery;
mod evidence;
mod foresee;
mod forward;
mod headers;
mod jwt;
mod keys;
pub mod lock;
mod principal;
mod reason;
mod redirect;
mod reviewing;
mod route;
mod scope;
mod streaming;
#[cfg(test)]
mod testing;
mod trail;

pub use credential::{Authenticated, ClientCa, FrontProxy, PeerCertificate, Trust};
pub use discovery::Discovery;
pub use foresee::{Foreseen, HookCall, foresee_hook, foresee_probe};
pub use forward::{Forward, ForwardBody, ForwardHead};
pub use jwt::{Bearer, KeySet, Keys, unverified_claims};
pub use keys::{Jwks, JwksError, Key, SkippedKey};
pub use principal::{Caller, Grounds, Principal};
pub use reason::Reason;
pub use redirect::Redirect;
pub use reviewing::{Plan, Reviewing};
pub use route::Routed;
pub use streaming::Streaming;
pub use trail::{Check, Refusal, Trail};
