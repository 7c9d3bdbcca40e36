//! Each rule is a pure function from facts to findings.

mod aggregator;
mod callers;
mod certificates;
mod exposure;
mod health;
mod policy;
mod reach;
mod routes;

pub(super) use self::{
    aggregator::{has_no_credential, needs_token},
    callers::locked_out,
    certificates::{distrust, is_seen_to_be_trusted},
    exposure::{is_closed_by_policy, is_exposed},
    policy::{about_roles, missing_namespace, namespaces},
    reach::{Reach, Tracer},
    routes::{probes_without_route, why_refused},
};
use super::{Facts, api_service::ApiService, report::Finding, sidecar::Sidecar};
use crate::manifest::Hook;

pub(super) const INJECT: &str =
    "Pipe its manifests through `webhook-auth-proxy inject --image IMAGE --mode observe`.";

pub(super) fn about_sidecar(
    sidecar: &Sidecar<'_>,
    hooks: &[&Hook<'_>],
    facts: &Facts,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(health::configuration(sidecar, facts));
    findings.extend(health::sub_paths(sidecar));
    findings.extend(health::keys(sidecar, hooks));
    findings.extend(health::reloads(sidecar, hooks));
    findings.extend(health::changing_mode(sidecar));
    findings.extend(callers::refusals(sidecar, hooks, facts));
    findings.extend(callers::expiry(sidecar, facts));
    findings.extend(exposure::bypass(sidecar, facts));
    findings.extend(exposure::replicas_without_sidecar(sidecar));
    findings.extend(routes::all_open(sidecar, hooks));
    findings.extend(routes::probes(sidecar));
    findings.extend(routes::unused(sidecar, hooks, facts));
    findings.extend(certificates::expiry(sidecar, facts));
    findings
}

pub(super) fn about_api_service(
    api_service: &ApiService<'_>,
    reach: &Reach<'_>,
    facts: &Facts,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(aggregator::outage(api_service, reach, facts));
    findings.extend(aggregator::unverified(api_service));
    for sidecar in reach.sidecars() {
        findings.extend(certificates::api_service_trust(api_service, sidecar, facts));
    }
    findings
}

/// `None` if what is behind the hook could not be seen.
pub(super) fn about_hook(
    hook: &Hook<'_>,
    reach: &Reach<'_>,
    facts: &Facts,
) -> Option<Vec<Finding>> {
    let mut findings = reach.findings(hook)?;
    for sidecar in reach.sidecars() {
        findings.extend(routes::refusal(hook, sidecar));
        findings.extend(aggregator::still_direct(hook, sidecar));
        findings.extend(certificates::trust(hook, sidecar, facts));
        findings.extend(policy::token_request(hook, sidecar, facts));
    }
    findings.extend(policy::fails_open(hook, reach));
    findings.extend(policy::skipped_namespaces(hook, facts));
    findings.extend(policy::dead_rules(hook));
    Some(findings)
}
