//! Plans and reports, written out. Nothing here decides anything.

mod cel;
mod edits;
mod hook_policy;
mod json;
mod kustomize;
mod manifests;
mod manual;
mod report;
mod style;
mod summary;

pub use self::{
    edits::ApplyError,
    kustomize::{COMPONENT_MARK, Component},
    manual::diagnostics_page,
    style::Style,
    summary::Summary,
};
pub(crate) use self::{
    manifests::{injected, uninjected},
    summary::Block,
};
