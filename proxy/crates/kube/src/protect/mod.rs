//! `protect` and `unprotect`: the steps in their order, each with its evidence and its deadline.
//!
//! Every step may be taken again, and does nothing where the cluster is past it.

mod backward;
mod error;
mod forward;
mod listing;
mod preflight;
mod session;

pub use self::{
    backward::Unprotect,
    error::Error,
    forward::{Goal, Protect},
    listing::{Prospect, prospects},
    session::Progress,
};
pub use crate::rollout::DesiredError;
