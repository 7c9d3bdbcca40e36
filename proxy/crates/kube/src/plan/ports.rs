//! Which ports a sidecar may not take.

use std::collections::BTreeSet;

use serde_json::Value;

use super::target::Target;
use crate::{
    cluster::{Pod, WORKLOAD_KINDS},
    manifest::{CommandLine, Flag, Object},
};

pub(super) const FIRST_PORT: u16 = 9790;
/// Room for the sidecars of one workload, each with an admin port and a port for calls.
const PORTS_PER_WORKLOAD: usize = 10;

pub(super) fn taken(target: &Target<'_>) -> BTreeSet<u16> {
    &taken_in_the_pod(target) | &taken_on_the_host(target)
}

fn taken_in_the_pod(target: &Target<'_>) -> BTreeSet<u16> {
    let mut used: BTreeSet<_> = target
        .profile
        .reserved_ports
        .iter()
        .copied()
        .chain([target.port])
        .chain(target.taken_ports.iter().copied())
        .collect();
    used.extend(target.pod.containers().flat_map(named_by));
    used.extend(target.pod.probes().iter().map(|probe| probe.port));
    used.extend(target.workload.service_ports().map(|(.., port)| port));
    used
}

/// The ports that the input's other pods on the host's network use, or may be given for their sidecars.
///
/// Each has a range by its place in the alphabet, so separate runs with `--workload` agree.
fn taken_on_the_host(target: &Target<'_>) -> BTreeSet<u16> {
    if !target.pod.is_on_host_network() {
        return BTreeSet::new();
    }
    let all = target
        .cluster
        .workloads
        .iter()
        .map(|workload| workload.template);
    let neighbours: Vec<_> = all
        .filter(|pod| pod.is_on_host_network() && WORKLOAD_KINDS.contains(&pod.owner.kind()))
        .collect();
    let is_earlier = |pod: &&Pod<'_>| pod.owner.title() < target.pod.owner.title();
    let earlier = neighbours.iter().filter(is_earlier).count();
    let mut taken: BTreeSet<_> = (FIRST_PORT..=u16::MAX)
        .take(earlier * PORTS_PER_WORKLOAD)
        .collect();
    taken.extend(
        neighbours
            .iter()
            .flat_map(Pod::containers)
            .flat_map(named_by),
    );
    taken
}

/// Any number on a command line may be a port.
fn named_by(container: &Value) -> Vec<u16> {
    let declared = container["ports"].items().iter();
    declared
        .filter_map(|entry| entry["containerPort"].port())
        .chain(
            CommandLine::of(container)
                .flags
                .iter()
                .filter_map(Flag::port),
        )
        .collect()
}

/// Those of `--close-port` that this sidecar closes: the pod's first closes them all.
pub(super) fn to_close(target: &Target<'_>) -> Vec<u16> {
    let ports = target.settings.close_ports.iter().copied();
    ports
        .filter(|&port| {
            target.ordinal == 1
                && !target.pod_ports.contains(&port)
                && target.workload.has_port(port)
        })
        .collect()
}
