//! Every decision about a call. There is no I/O here, and the clock is passed in.
//!
//! Each step returns a proof that the next one needs, and only this module can make one:
//!
//! ```text
//! Call ─▶ Bearer ─▶ Caller ─▶ Admitted        Call ─▶ Exempt        Mode::Observe ─▶ Unverified
//! ```
//!
//! The upstream takes nothing but a [`Proof`], so skipping a check does not compile.

mod call;
mod caller;
mod claims;
mod identity;
mod jwks;
mod keyset;
mod proof;
mod reason;
mod review;
mod scope;
mod strict;
mod token;
mod trail;

pub use call::Call;
pub use caller::{Caller, Certificate};
pub use claims::Claims;
pub use jwks::{Jwks, Key};
pub use keyset::{KeySet, Keys};
pub use proof::Proof;
pub use reason::Reason;
pub use review::{Depth, Review, peek};
pub use token::{Bearer, unverified_claims};
pub use trail::{Refusal, Trail, clip};
