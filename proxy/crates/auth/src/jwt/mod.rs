//! From the Authorization header to claims that a configured issuer has signed.

mod bearer;
mod claims;
mod key_set;

pub use bearer::{Bearer, unverified_claims};
pub(crate) use claims::{Claims, LEEWAY_SECONDS, TokenAudience};
pub use key_set::{KeySet, Keys};
