//! The steps that take the aggregator out of a running cluster, where `kubectl apply` prunes nothing.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::manifest::Object;

const HOOK_OWNERS: &str =
    "validatingwebhookconfigurations,mutatingwebhookconfigurations,customresourcedefinitions";

/// `left_out` are generated objects that the output does not have, and `workloads` those that they were for.
pub(in crate::inject) fn way_back(left_out: &[&Value], workloads: &[&Value]) -> Vec<String> {
    let commands = |kinds: &[&str]| {
        let of_kind = |kind| left_out.iter().filter(move |object| object.kind() == kind);
        kubectl(
            "delete --ignore-not-found",
            kinds.iter().copied().flat_map(of_kind),
        )
    };
    let policies = commands(&["MutatingAdmissionPolicyBinding", "MutatingAdmissionPolicy"]);
    let api_services = commands(&["APIService"]);
    if policies.is_empty() && api_services.is_empty() {
        return Vec::new();
    }

    let mut steps = vec!["if it enforces, first roll out `--aggregator on --mode observe`, and wait until `doctor` says observing".to_owned()];
    steps.push(if api_services.is_empty() {
        "apply this output".to_owned()
    } else {
        "if the hooks have moved, put them back: apply the output of `inject --aggregator prepare --mode observe`".to_owned()
    });
    if !policies.is_empty() {
        steps.push(format!("delete the policy: {}", policies.join("; ")));
        let restarts = kubectl("rollout restart", workloads);
        steps.push(format!(
            "some seconds later, have the webhook write its hooks again: {}",
            restarts.join("; ")
        ));
    }
    if !api_services.is_empty() {
        let groups = left_out
            .iter()
            .filter(|object| object.kind() == "APIService")
            .map(|object| object["spec"]["group"].text());
        let patterns: Vec<_> = groups
            .map(|group| format!("-e {}", shell_word(&format!("path: /apis/{group}/v1"))))
            .collect();
        steps.push(format!(
            "wait until this prints nothing: kubectl get {HOOK_OWNERS} -o yaml | grep -F {}",
            patterns.join(" ")
        ));
        steps.push(format!(
            "delete the APIService, or no namespace will finish deleting: {}",
            api_services.join("; ")
        ));
        steps.push("only now apply this output, and wait for its rollout".to_owned());
    }
    let rights = commands(&["RoleBinding", "ClusterRoleBinding", "ClusterRole"]);
    if !rights.is_empty() {
        steps.push(format!(
            "delete the sidecar's rights: {}",
            rights.join("; ")
        ));
    }
    let total = steps.len();
    (1..)
        .zip(steps)
        .map(|(number, step)| {
            format!("risk: leaving the aggregator, step {number} of {total}: {step}")
        })
        .collect()
}

/// One command for each namespace.
fn kubectl<'a>(verb: &str, objects: impl IntoIterator<Item = &'a &'a Value>) -> Vec<String> {
    let mut commands = BTreeMap::new();
    for object in objects {
        let command =
            commands
                .entry(object.namespace())
                .or_insert_with(|| match object.namespace() {
                    Some(namespace) => format!("kubectl {verb} -n {}", shell_word(namespace)),
                    None => format!("kubectl {verb}"),
                });
        command.push(' ');
        *command += &shell_word(&format!(
            "{}/{}",
            object.kind().to_lowercase(),
            object.name()
        ));
    }
    commands.into_values().collect()
}

fn shell_word(text: &str) -> String {
    if text
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || "-./:".contains(letter))
    {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
