//! Replaces a workload's pods, one at a time, without writing the workload.
//!
//! A Deployment's pod is released from its ReplicaSet, and serves until the replacement is ready. Any other is evicted.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    installed::Installed,
    step::{Step, Write},
};
use crate::{
    cluster::Pod,
    manifest::Object,
    names::{CONTAINER, FLAG_GONE, LEAVING, REVISION},
};

const HASH: &str = "pod-template-hash";
/// For a pod's address to leave its Services.
const DRAIN: Duration = Duration::from_secs(2);

fn has_revision(pod: &Value, revision: Option<&str>) -> bool {
    pod.annotation(REVISION) == revision && pod.annotation(FLAG_GONE).is_none()
}

impl<'a> Installed<'a> {
    /// How many pods [`Self::replace_pods`] would replace.
    pub(crate) fn outdated_pods(&self, revision: &str) -> usize {
        self.pods()
            .filter(|pod| !is_stopping(pod) && !has_revision(pod, Some(revision)))
            .count()
    }

    /// Until every pod has this revision of the pod policy, or none.
    pub(crate) fn replace_pods(&self, revision: Option<&str>) -> Step {
        let is_current = |pod: &Value| has_revision(pod, revision);
        let (stopping, pods): (Vec<_>, Vec<_>) = self.pods().partition(|pod| is_stopping(pod));
        let (leaving, active): (Vec<_>, Vec<_>) = pods
            .into_iter()
            .partition(|pod| label(pod, LEAVING).is_some());
        let writing = |writes, pod: &Value| {
            Step::Write(writes, format!("pod {} has not been replaced", pod.name()))
        };

        if let Some(pod) = leaving
            .iter()
            .find(|pod| is_current(pod) || !self.is_selected(pod))
        {
            return writing(
                vec![if self.is_selected(pod) {
                    give_back(pod)
                } else {
                    Write::delete(pod)
                }],
                pod,
            );
        }
        let (serving, idle): (Vec<&Value>, Vec<&Value>) = active
            .iter()
            .filter(|pod| !is_current(pod))
            .partition(|pod| is_ready(pod));
        if let Some(pod) = idle.first() {
            return writing(idle.iter().map(|pod| Write::delete(pod)).collect(), pod);
        }
        match (leaving.first(), serving.first(), self.why_unsettled()) {
            // The API server may keep a connection to one that is stopping.
            (None, None, _) => Step::awaiting(
                stopping
                    .iter()
                    .filter(|pod| !is_current(pod))
                    .map(|pod| format!("pod {} has not stopped", pod.name())),
            ),
            (.., Some(why)) => Step::Wait(why),
            (Some(pod), ..) => writing(self.retire(pod), pod),
            (None, Some(pod), _) if self.can_surge() => writing(vec![release(pod)], pod),
            (None, Some(pod), _) => writing(vec![Write::Evict((*pod).clone())], pod),
        }
    }

    /// Until it has all its pods, of one template, and each is ready.
    pub(crate) fn settle(&self) -> Step {
        Step::awaiting(self.why_unsettled())
    }

    /// Until its own controller has replaced the pods that had the sidecar from their template.
    pub(crate) fn roll_out_template(&self) -> Step {
        let is_old = |pod: &&Value| {
            Pod::of(pod)
                .containers()
                .any(|container| container["name"] == CONTAINER)
        };
        let old = self
            .pods()
            .find(is_old)
            .filter(|_| !self.workload.has_sidecar_in_template());
        Step::awaiting(old.map(|pod| {
            self.why_unsettled()
                .unwrap_or_else(|| format!("pod {} still has the sidecar", pod.name()))
        }))
    }

    pub(crate) fn replicas(&self) -> usize {
        let object = self.workload.object();
        let wanted = object["spec"]["replicas"]
            .as_u64()
            .or(object["status"]["desiredNumberScheduled"].as_u64());
        wanted.unwrap_or(1) as usize
    }

    pub(crate) fn ready_pods(&self) -> impl Iterator<Item = &'a Value> {
        self.pods().filter(|pod| is_ready(pod) && !is_stopping(pod))
    }

    /// Whether its owner allows one pod more than it wants.
    pub(crate) fn can_surge(&self) -> bool {
        let (object, strategy) = (
            self.workload.object(),
            &self.workload.object()["spec"]["strategy"],
        );
        let surge = &strategy["rollingUpdate"]["maxSurge"];
        object.kind() == "Deployment"
            && strategy["type"] != "Recreate"
            && *surge != 0
            && *surge != "0%"
    }

    /// By their owner, since Jobs may have the same labels, and one that is draining has none.
    pub(crate) fn pods(&self) -> impl Iterator<Item = &'a Value> {
        let workload = self.workload.object();
        let is_own = move |pod: &&Value| {
            let (kind, name) = match (workload.kind(), label(pod, HASH).or(label(pod, LEAVING))) {
                ("Deployment", Some(hash)) => ("ReplicaSet", format!("{}-{hash}", workload.name())),
                (kind, _) => (kind, workload.name().to_owned()),
            };
            let has_ended = matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed");
            !has_ended
                && pod["metadata"]["ownerReferences"]
                    .items()
                    .iter()
                    .any(|owner| owner["kind"] == kind && owner["name"] == name)
        };
        self.cluster
            .objects
            .of_kind("Pod", workload.namespace())
            .filter(is_own)
    }

    fn is_selected(&self, pod: &Value) -> bool {
        self.workload
            .pods
            .iter()
            .any(|own| own.name() == pod.name())
    }

    fn why_unsettled(&self) -> Option<String> {
        let object = self.workload.object();
        let active: Vec<_> = self
            .pods()
            .filter(|pod| !is_stopping(pod) && label(pod, LEAVING).is_none())
            .collect();
        if let Some(pod) = active.iter().find(|pod| !is_ready(pod)) {
            return Some(format!(
                "pod {} is not ready{}",
                pod.name(),
                trouble(pod)
                    .map(|why| format!(": {why}"))
                    .unwrap_or_default()
            ));
        }
        if active.len() != self.replicas() {
            let failure = object["status"]["conditions"]
                .items()
                .iter()
                .find(|condition| condition["type"] == "ReplicaFailure");
            let why = failure
                .map(|failure| format!(": {}", failure["message"].text()))
                .unwrap_or_default();
            return Some(format!(
                "it has {} of {} pods{why}",
                active.len(),
                self.replicas()
            ));
        }
        let is_rolling = object["status"]["observedGeneration"] != object["metadata"]["generation"]
            || (object.kind() == "Deployment"
                && object["status"]["updatedReplicas"] != object["status"]["replicas"]);
        is_rolling.then(|| "its own rollout has not finished".to_owned())
    }

    /// A webhook without a `preStop` hook quits while it is still called, so it leaves its Services first.
    /// Where NetworkPolicies go by the same labels, that could cut it off, and it stops as in any rollout.
    fn retire(&self, pod: &Value) -> Vec<Write> {
        let lingers = Pod::of(pod)
            .main_containers()
            .iter()
            .any(|container| container["lifecycle"]["preStop"].is_object());
        if lingers
            || self
                .cluster
                .objects
                .of_kind("NetworkPolicy", pod.namespace())
                .next()
                .is_some()
        {
            return vec![Write::delete(pod)];
        }
        let selectors = self
            .workload
            .services
            .iter()
            .filter_map(|service| service["spec"]["selector"].as_object());
        // The workload's own too, by which a later run knows that this pod is past giving back.
        let own = self.workload.object()["spec"]["selector"]["matchLabels"].as_object();
        let labels: Value = selectors
            .chain(own)
            .flatten()
            .map(|(key, _)| (key.clone(), Value::Null))
            .collect();
        vec![
            Write::patch(pod, json!({"metadata": {"labels": labels}})),
            Write::Pause(DRAIN),
            Write::delete(pod),
        ]
    }
}

/// Its ReplicaSet makes another. It stays that one's dependent, so that an uninstall still removes it.
fn release(pod: &Value) -> Write {
    let owners = pod["metadata"]["ownerReferences"]
        .items()
        .iter()
        .filter(|owner| owner["controller"] == true);
    let owners: Vec<_> = owners
        .map(|owner| json!({"uid": owner["uid"], "controller": false}))
        .collect();
    Write::patch(
        pod,
        json!({"metadata": {"labels": {HASH: null, LEAVING: label(pod, HASH)}, "ownerReferences": owners}}),
    )
}

/// Its ReplicaSet adopts it, and drops a pod that is not ready.
fn give_back(pod: &Value) -> Write {
    Write::patch(
        pod,
        json!({"metadata": {"labels": {HASH: label(pod, LEAVING), LEAVING: null}}}),
    )
}

fn label<'a>(pod: &'a Value, key: &str) -> Option<&'a str> {
    pod["metadata"]["labels"][key].as_str()
}

fn is_stopping(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"]
        .items()
        .iter()
        .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// In the kubelet's or the scheduler's words.
fn trouble(pod: &Value) -> Option<String> {
    let containers = ["initContainerStatuses", "containerStatuses"]
        .iter()
        .flat_map(|list| pod["status"][list].items());
    let waiting = containers.map(|container| &container["state"]["waiting"]);
    let failing = pod["status"]["conditions"]
        .items()
        .iter()
        .filter(|condition| condition["status"] == "False");
    let cause = waiting
        .chain(failing)
        .find(|cause| cause["message"].is_string())?;
    Some(format!(
        "{}: {}",
        cause["reason"].text(),
        cause["message"].text()
    ))
}
