//! Issuers' public keys.

mod jwks;
mod key;

pub use jwks::Jwks;
pub use key::Key;
