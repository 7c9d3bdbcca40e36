//! Finds a certificate that the hooks' `caBundle` already trusts: first the Secret, then its keys.

mod clue;
mod error;
mod evidence;
mod find;
mod flags;
mod keys;
mod proof;

pub(super) use self::{error::CertificateError, find::find};
