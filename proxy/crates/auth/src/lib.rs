//! Every decision about a call. There is no I/O here, and the clock is passed in.
//!
//! Each step returns a proof that the next one needs, and only this module can make one:
//!
//! ```text
//! Call ─▶ Bearer ─▶ Caller ─▶ Admitted        Call ─▶ Exempt        Mode::Observe ─▶ Unverified
//! ```
//!
//! The upstream takes nothing but a [`Proof`], so skipping a check does not compile.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod caller;
mod claims;
mod identity;
mod keys;
pub mod lock;
pub mod pki;
mod proof;
mod reason;
mod review;
mod route;
pub mod status;
mod token;
mod trail;

pub use caller::{Caller, Certificate};
pub use claims::Claims;
pub use keys::{Jwks, Key, KeySet, Keys};
pub use proof::Proof;
pub use reason::Reason;
pub use review::{Depth, Review, ReviewKind, ScanError, Scanner, peek};
pub use route::Call;
pub use token::{Bearer, unverified_claims};
pub use trail::{Refusal, Trail, clip};
