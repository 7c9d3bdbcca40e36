//! The few fields of a review that the checks need, and the scanner that finds them. Nothing here knows of credentials.
//!
//! `json` checks the grammar and reports to `reader`, which follows `schema` and holds keys to the rules of `strict`.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod error;
mod fields;
mod json;
mod limits;
mod reader;
mod scanner;
mod schema;
mod strict;
#[cfg(test)]
mod tests;
mod text;

pub use error::ScanError;
pub use fields::{Depth, Name, Object, Request, Review, ReviewKind};
pub use scanner::{Scanner, peek};
