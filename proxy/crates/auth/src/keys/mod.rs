//! Issuers' public keys.

mod jwks;
mod set;

pub use jwks::{Jwks, Key};
pub(crate) use set::Fingerprint;
pub use set::{KeySet, Keys};
