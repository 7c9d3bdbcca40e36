//! Issuers' public keys.

mod jwks;
mod key;
mod set;

pub use jwks::Jwks;
pub use key::Key;
pub(crate) use set::Fingerprint;
pub use set::{KeySet, Keys};
