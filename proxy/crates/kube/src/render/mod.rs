//! Plans and reports, written out. Nothing here decides anything.

mod cel;
mod edits;
mod hook_policy;
mod json;
mod kustomize;
mod manifests;
mod manual;
mod owned_policy;
mod pod_policy;
mod report;
mod service_policy;
mod style;
mod summary;

pub use self::{
    edits::ApplyError,
    kustomize::{COMPONENT_MARK, Component},
    manual::diagnostics_page,
    style::{Style, plain},
    summary::Summary,
};
pub(crate) use self::{
    edits::{edited_template, result_of},
    hook_policy::{hold, release},
    manifests::{injected, uninjected},
    owned_policy::while_owned,
    pod_policy::PodPolicy,
    service_policy::service_policy,
    summary::Block,
};
