//! Which webhooks are protected, and what is wrong. Facts are gathered first; all else is a pure function of them.

mod api_service;
mod caveats;
mod exercise;
mod facts;
mod hosts;
mod kubectl;
mod moving;
mod peers;
mod report;
mod rules;
mod safety;
mod sidecar;
mod text;

use std::time::Duration;

use webhook_auth_proxy_config::Mode;

pub(crate) use self::hosts::{Behind, hosts};
use self::{
    api_service::ApiService,
    report::{Finding, Kind, Report, Row, State},
    rules::{Reach, Tracer},
    sidecar::Sidecar,
};
pub use self::{facts::Facts, hosts::HostsError, kubectl::Kubectl, report::FINDINGS};
use crate::{
    manifest::{Object, Pod, WORKLOAD_KINDS},
    profile::Profile,
};

pub fn examine(facts: &Facts, since: Duration) -> Report {
    let (objects, workloads, hooks) = (facts.objects(), facts.workloads(), facts.hooks());
    let sidecars = Sidecar::all(&workloads, facts);
    let tracer = Tracer::new(facts, &objects, &workloads, &sidecars);
    let reaches: Vec<_> = hooks.iter().map(|hook| tracer.hook(hook)).collect();
    let mut api_services = Vec::new();
    for api_service in ApiService::all(facts) {
        if api_service.is_ours(&sidecars) && facts.is_in_scope(Some(&api_service.service.namespace))
        {
            let reach = tracer.service(&api_service.service);
            api_services.push((api_service, reach));
        }
    }

    let mut report = Report {
        not_seen: facts.not_seen.clone(),
        ..Report::default()
    };
    let broken_groups = examine_api_services(&api_services, facts, &mut report);
    let mut outcomes = Vec::new();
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
        let mut not_verified = caveats::not_verified(sidecar, &own_hooks, facts);
        not_verified.extend(
            caveats::unfronted_ports(&sidecar.pod, &sidecars, facts)
                .into_iter()
                .filter(|_| sidecar.is_first()),
        );
        let risks = caveats::recorded_risks(sidecar, &own_hooks, facts);
        let caveats = not_verified.len() + risks.len();
        report.not_verified.extend(not_verified);
        report.risks.extend(risks);
        if own_hooks.iter().all(|hook| hook.binding.is_none()) {
            let row = Row::of_workload(sidecar.title(), state);
            report.webhooks.push(row.with_caveats(caveats));
        }
        report
            .enforcement
            .extend(safety::judge(sidecar, &own_hooks, facts, since));
        report.aggregator.extend(moving::judge(
            sidecar,
            &own_hooks,
            &api_services,
            facts,
            since,
        ));
        report.findings.extend(findings);
        outcomes.push((state, caveats));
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
            .zip(&outcomes)
            .filter(|(sidecar, _)| reach.includes(sidecar))
            .map(|(_, outcome)| *outcome);
        let caveats = behind.clone().map(|(_, caveats)| caveats).sum();
        let is_cut_off = hook
            .aggregated_path()
            .is_some_and(|(group, _)| broken_groups.contains(&group));
        let own_state = worst(
            if is_cut_off {
                State::Broken
            } else {
                State::Protected
            },
            &findings,
        );
        let state = behind.map(|(state, _)| state).fold(own_state, State::max);
        // A conversion may be open to all by design, so it has a row only when it is broken.
        if hook.binding.is_some() || own_state == State::Broken {
            report
                .webhooks
                .push(Row::of_hook(hook, reach.workloads(), state).with_caveats(caveats));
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
            .push(Row::of_workload(pod.owner.title(), State::Unprotected));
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
    for pod in &workloads {
        let title = pod.owner.title();
        if !report
            .webhooks
            .iter()
            .any(|row| row.workloads.contains(&title))
        {
            report
                .not_verified
                .extend(caveats::unfronted_ports(pod, &sidecars, facts));
        }
    }
    report.findings.extend(rules::missing_namespace(facts));
    report.findings.extend(
        rules::about_roles(&objects)
            .into_iter()
            .filter(|(role, _)| facts.is_in_scope(role.namespace()))
            .map(|(_, finding)| finding),
    );
    report.findings.sort_by_key(|finding| finding.severity);
    report
}

/// Returns the groups of the broken ones. Each has a row, since it harms the cluster even with no hook.
fn examine_api_services<'a>(
    api_services: &[(ApiService<'a>, Reach<'_>)],
    facts: &Facts,
    report: &mut Report,
) -> Vec<&'a str> {
    let mut broken_groups = Vec::new();
    for (api_service, reach) in api_services {
        let findings = rules::about_api_service(api_service, reach, facts);
        if worst(State::Protected, &findings) == State::Broken {
            let row = Row::of_broken_api_service(&api_service.name(), reach.workloads());
            report.webhooks.push(row);
            broken_groups.push(api_service.group);
        } else if reach.workloads().is_empty() {
            report
                .not_seen
                .push(format!("what is behind {}", api_service.title()));
        }
        report.findings.extend(findings);
    }
    broken_groups
}

fn worst(state: State, findings: &[Finding]) -> State {
    findings
        .iter()
        .filter_map(|finding| finding.effect)
        .fold(state, State::max)
}
