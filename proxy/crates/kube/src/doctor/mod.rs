//! Which webhooks are protected, and what is wrong. Facts are gathered first; all else is a pure function of them.

mod facts;
mod kubectl;
mod report;
mod rules;
mod safety;
mod sidecar;

use std::time::Duration;

use webhook_auth_proxy_config::Mode;

pub use self::{facts::Facts, kubectl::Kubectl, report::FINDINGS};
use self::{
    report::{Finding, Kind, Report, Row, State},
    rules::Reach,
    sidecar::Sidecar,
};
use crate::{
    manifest::{Hook, Object, Pod, WORKLOAD_KINDS},
    profile::Profile,
};

pub fn examine(facts: &Facts, since: Duration) -> Report {
    let objects = facts.objects();
    let is_in_scope = |namespace: Option<&str>| {
        facts
            .namespace
            .as_deref()
            .is_none_or(|only| namespace.is_none_or(|own| own == only))
    };
    let workloads: Vec<_> = Pod::templates(&objects)
        .into_iter()
        .filter(|pod| is_in_scope(pod.owner.namespace()))
        .collect();
    let sidecars: Vec<_> = workloads
        .iter()
        .filter_map(|pod| Sidecar::find(*pod, facts))
        .collect();
    let mut hooks = Hook::all(&objects);
    hooks.retain(|hook| {
        hook.service
            .as_ref()
            .map_or(facts.namespace.is_none(), |service| {
                is_in_scope(Some(&service.namespace))
            })
    });
    let reaches = Reach::of_each(&hooks, facts, &workloads, &sidecars);

    let mut report = Report {
        not_seen: facts.not_seen.clone(),
        ..Report::default()
    };
    let mut states = Vec::new();
    for sidecar in &sidecars {
        let own_hooks: Vec<_> = hooks
            .iter()
            .zip(&reaches)
            .filter(|(_, reach)| reach.includes(sidecar))
            .map(|(hook, _)| hook)
            .collect();
        let findings = rules::about_sidecar(sidecar, &own_hooks, facts);
        let state = worst(
            if sidecar.mode() == Some(Mode::Enforce) {
                State::Protected
            } else {
                State::Observing
            },
            &findings,
        );
        if own_hooks.iter().all(|hook| hook.binding.is_none()) {
            report
                .webhooks
                .push(Row::of_workload(sidecar.pod.owner, state));
        }
        report
            .enforcement
            .extend(safety::judge(sidecar, &own_hooks, facts, since));
        report.findings.extend(findings);
        states.push(state);
    }

    for (hook, reach) in hooks.iter().zip(&reaches) {
        let Some(findings) = rules::about_hook(hook, reach, facts) else {
            report
                .not_seen
                .push(format!("what is behind {}", hook.title()));
            continue;
        };
        let behind = sidecars
            .iter()
            .zip(&states)
            .filter(|(sidecar, _)| reach.includes(sidecar));
        let state = worst(
            behind
                .map(|(_, state)| *state)
                .max()
                .unwrap_or(State::Protected),
            &findings,
        );
        // A conversion takes no credential, so all that can be said of it is that it is broken.
        if hook.binding.is_some()
            || findings
                .iter()
                .any(|finding| finding.effect == Some(State::Broken))
        {
            report
                .webhooks
                .push(Row::of_hook(hook, reach.workloads(), state));
        }
        report.findings.extend(findings);
    }

    let registers_itself =
        |pod: &&Pod<'_>| WORKLOAD_KINDS.contains(&pod.owner.kind()) && Profile::any_registers(pod);
    let is_listed = |pod: &&Pod<'_>| {
        report
            .webhooks
            .iter()
            .any(|row| row.workloads.contains(&pod.owner.title()))
    };
    for pod in workloads
        .iter()
        .filter(registers_itself)
        .filter(|pod| !is_listed(pod))
        .collect::<Vec<_>>()
    {
        report
            .webhooks
            .push(Row::of_workload(pod.owner, State::Unprotected));
        report.findings.push(
            Finding::new(
                Kind::NoSidecar,
                pod.owner.title(),
                "it registers webhooks, and any pod can call them",
                rules::INJECT,
            )
            .making(State::Unprotected),
        );
    }
    report.findings.extend(
        rules::about_roles(&objects)
            .into_iter()
            .filter(|(role, _)| is_in_scope(role.namespace()))
            .map(|(_, finding)| finding),
    );
    report.findings.sort_by_key(|finding| finding.severity);
    report
}

fn worst(state: State, findings: &[Finding]) -> State {
    findings
        .iter()
        .filter_map(|finding| finding.effect)
        .fold(state, State::max)
}
