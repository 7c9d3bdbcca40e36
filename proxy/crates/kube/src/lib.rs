//! Kubernetes manifests, and the commands that work on them: `inject` and `doctor`.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod doctor;
pub mod inject;
pub mod manifest;
mod named_files;
mod names;
mod profile;
mod resolve;
