//! An injection as kustomize patches, for Argo CD and Flux, which cannot run a post-renderer.

use serde_json::{Value, json};

use super::{Injection, edit::merge, undo::Restored};
use crate::manifest::{Object, to_yaml};

/// Tells a component that may be written over from a user's own kustomization.
pub const COMPONENT_MARK: &str = "# Written by `webhook-auth-proxy inject --kustomize`.\n";
const RESOURCES: &str = "resources.yaml";

pub struct Component {
    /// Each with its name.
    pub files: [(&'static str, String); 2],
}

impl Component {
    pub(super) fn new(restored: &Restored<'_>, injections: &[Injection]) -> Self {
        let mut patches = Vec::new();
        for changed in injections
            .iter()
            .flat_map(|injection| injection.services.iter().chain([&injection.workload]))
        {
            let mut operations = Vec::new();
            compare(
                restored.original(changed).map(|(_, original)| original),
                changed,
                "",
                &mut operations,
            );
            // A target's name is a regular expression.
            let mut target =
                json!({"kind": changed.kind(), "name": changed.name().replace('.', r"\.")});
            merge(&mut target, &json!({"namespace": changed.namespace()}));
            let patch = json!({"target": target, "patch": to_yaml(&operations.clone().into())});
            if !operations.is_empty() && !patches.contains(&patch) {
                patches.push(patch);
            }
        }
        let kustomization = json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "resources": [RESOURCES], "patches": patches});
        let resources = injections
            .iter()
            .flat_map(|injection| &injection.generated)
            .map(|object| format!("---\n{}", to_yaml(object)));
        Self {
            files: [
                (
                    "kustomization.yaml",
                    COMPONENT_MARK.to_owned() + &to_yaml(&kustomization),
                ),
                (RESOURCES, resources.collect()),
            ],
        }
    }
}

/// JSON patch operations. Each change comes after a `test`, so that the build fails once the chart has moved on.
fn compare(before: Option<&Value>, after: &Value, path: &str, operations: &mut Vec<Value>) {
    match (before, after) {
        (Some(before), _) if before == after => {}
        (Some(Value::Object(before)), Value::Object(after)) => {
            for (key, value) in after {
                compare(
                    before.get(key),
                    value,
                    &format!("{path}/{}", key.replace('~', "~0").replace('/', "~1")),
                    operations,
                );
            }
        }
        (Some(Value::Array(before)), Value::Array(after)) => {
            for (index, (old, new)) in
                before.iter().zip(after).enumerate().filter(|(_, (old, new))| old != new)
            {
                operations.extend(old.get("name").map(
                    |name| json!({"op": "test", "path": format!("{path}/{index}/name"), "value": name}),
                ));
                compare(Some(old), new, &format!("{path}/{index}"), operations);
            }
            operations.extend(
                after
                    .iter()
                    .skip(before.len())
                    .map(|item| json!({"op": "add", "path": format!("{path}/-"), "value": item})),
            );
        }
        // In kustomize, a test for null also passes for a key that is absent.
        _ => operations.extend([
            json!({"op": "test", "path": path, "value": before}),
            json!({"op": if before.is_some() { "replace" } else { "add" }, "path": path, "value": after}),
        ]),
    }
}
