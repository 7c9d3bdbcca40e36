//! One catalogue of all that the tools say about a webhook.

mod catalogue;
mod entry;
mod finding;

pub use self::{
    catalogue::{CATALOGUE, Problem},
    entry::{Entry, Level},
    finding::{Diagnostic, State},
};
