//! Kubernetes manifests, and the commands that work on them: `inject`, `doctor` and `admission-config`.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod admission_config;
pub mod doctor;
pub mod inject;
pub mod manifest;
mod named_files;
mod names;
mod profile;
mod registration;
mod resolve;
