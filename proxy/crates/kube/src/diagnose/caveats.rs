//! What a state takes on trust, so that `protected` never claims more than was seen.

use super::{certificates::is_seen_to_be_trusted, evidence::Fronted};
use crate::{
    cluster::{Cluster, Suspect, Workload, suspects},
    diagnostic::{Diagnostic, Problem, State},
};

/// Manifests are judged as they are written. A cluster must show it all.
pub(super) fn unseen(fronted: &Fronted<'_>) -> Vec<Diagnostic> {
    let sidecar = fronted.sidecar;
    let silent = sidecar
        .replicas
        .iter()
        .filter(|replica| replica.status.is_none());
    let pods = silent
        .map(|replica| replica.name())
        .collect::<Vec<_>>()
        .join(", ");
    let unheard = if !fronted.is_live() {
        Some(Problem::OnlyManifests {})
    } else if sidecar.replicas.is_empty() {
        Some(Problem::NoRunningPod {})
    } else {
        (!pods.is_empty()).then_some(Problem::Unheard { pods })
    };
    let unread = if sidecar.config.is_none() {
        Some(Problem::ConfigUnseen {})
    } else if fronted.hooks.is_empty() {
        Some(Problem::HooksUnseen {})
    } else {
        (!is_seen_to_be_trusted(fronted)).then_some(Problem::TrustUnseen {})
    };
    let about = |problem: Problem| {
        problem
            .about(sidecar.title())
            .making_if(fronted.is_live(), State::Unproved)
    };
    unheard.into_iter().chain(unread).map(about).collect()
}

/// Manifests lack the hooks that a product registers when it runs. A cluster has them.
pub(super) fn unfronted_ports(workload: &Workload<'_>, cluster: &Cluster<'_>) -> Vec<Diagnostic> {
    if cluster.facts.is_live {
        return Vec::new();
    }
    let mut open = suspects(workload, cluster);
    open.retain(|suspect| {
        !workload
            .sidecars
            .iter()
            .any(|one| one.receives(suspect.port) || one.upstream_port() == Some(suspect.port))
    });
    let about = |Suspect { port, service, .. }| {
        let because = service.map_or(
            "it may create hooks, and names the port for a webhook".into(),
            |service| format!("{service} leads there"),
        );
        Problem::PortUnfronted { port, because }
            .about(workload.title())
            .of_workload(Some(workload.title()))
    };
    open.into_iter().map(about).collect()
}

/// Those that were stored for this sidecar, but for the ones that the facts have settled.
pub(super) fn guesses(fronted: &Fronted<'_>) -> Vec<Diagnostic> {
    let own = fronted
        .workload
        .guesses
        .iter()
        .filter(|guess| fronted.sidecar.container["name"] == guess.sidecar);
    let open = own.filter(|guess| {
        guess.problem.entry().id != "secret_guessed" || !is_seen_to_be_trusted(fronted)
    });
    open.map(|guess| guess.problem.clone().about(fronted.sidecar.title()))
        .collect()
}
