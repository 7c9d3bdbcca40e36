//! Puts what an injection generates into Argo CD's sync waves.

use serde_json::{Value, json};

use super::{Injection, Notes, edit::merge, target::Target};
use crate::manifest::Object;

const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
/// What the sidecar cannot start or become ready without.
const NEEDED_BY_THE_POD: [&str; 5] = [
    "ConfigMap",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
];

/// Argo CD waits for each wave to be healthy, so nothing may come before what it depends on.
pub(super) fn join(target: &Target<'_>, injection: &mut Injection, notes: &mut Notes) {
    let wave_of = |object: &Value| {
        let wave = object["metadata"]["annotations"][SYNC_WAVE].text();
        wave.trim().parse::<i32>().unwrap_or(0)
    };
    let with_the_pod = wave_of(target.pod.owner);
    let services = target.service_ports().map(|(service, _)| wave_of(service));
    let once_it_answers = services.fold(with_the_pod, i32::max);
    for object in &mut injection.generated {
        let wave = if NEEDED_BY_THE_POD.contains(&object.kind()) {
            with_the_pod
        } else {
            once_it_answers
        };
        if wave != wave_of(object) {
            let annotations = json!({SYNC_WAVE: wave.to_string()});
            merge(object, &json!({"metadata": {"annotations": annotations}}));
            notes.change(format_args!("{} is in sync wave {wave}", object.title()));
        }
    }
}
