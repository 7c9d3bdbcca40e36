//! Puts what an injection generates in its turn, for tools that apply in phases.

use serde_json::{Value, json};

use super::target::Target;
use crate::manifest::{Object, merge};

const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";
const HELM_DELETION: &str = "helm.sh/hook-delete-policy";

/// The annotations for what the pod needs, and for what needs the pod. Each phase waits for the one before to be healthy.
pub(super) fn annotations(target: &Target<'_>) -> [Value; 2] {
    let workload = target.pod.owner;
    let number = |object: &Value, key| {
        object
            .annotation(key)
            .and_then(|text| text.trim().parse::<i32>().ok())
            .unwrap_or(0)
    };
    let with_the_pod = number(workload, SYNC_WAVE);
    let services = target
        .service_ports()
        .map(|(service, _)| number(service, SYNC_WAVE));
    let once_it_answers = services.fold(with_the_pod, i32::max);
    let [mut before, after] = [with_the_pod, once_it_answers].map(|wave| match wave {
        0 => json!({}),
        wave => json!({SYNC_WAVE: wave.to_string()}),
    });
    if let Some(events) = workload.annotation(HELM_HOOK) {
        let weight = number(workload, HELM_WEIGHT).saturating_sub(1).to_string();
        merge(
            &mut before,
            &json!({HELM_HOOK: events, HELM_WEIGHT: weight, HELM_DELETION: "before-hook-creation"}),
        );
    }
    [before, after]
}
