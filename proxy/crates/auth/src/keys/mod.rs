//! Issuers' public keys.

mod jwks;
mod key;

pub use jwks::{Jwks, JwksError, SkippedKey};
pub use key::Key;
