//! Keys, reloads, the admin port and shutdown: all that is not a call.

pub(crate) mod admin;
pub(crate) mod bypass;
pub(crate) mod certificate;
pub(crate) mod issuing;
pub mod keys;
pub(crate) mod lifecycle;
pub(crate) mod reload;
pub(crate) mod secret;
