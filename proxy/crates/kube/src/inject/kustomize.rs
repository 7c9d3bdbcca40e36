//! An injection as kustomize patches, for Argo CD and Flux, which cannot run a post-renderer.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Injection,
    diff::{Change, diff},
    edit::merge,
    undo::Restored,
};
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
        let hook_owners = restored.hook_owners(injections);
        let namespaced = injections
            .iter()
            .flat_map(|injection| injection.services.iter().chain([&injection.workload]))
            .map(|changed| (changed, changed.namespace()));
        // Charts give these a namespace at times, by which kustomize would not find them.
        let cluster_wide = hook_owners.iter().map(|(_, changed)| (changed, None));
        for (changed, namespace) in namespaced.chain(cluster_wide) {
            let original = restored.original(changed).map(|(_, original)| original);
            let Some(change) = diff(original, changed) else {
                continue;
            };
            let mut operations = Vec::new();
            write_operations(&change, "", &mut operations);
            // A target's name is a regular expression.
            let mut target =
                json!({"kind": changed.kind(), "name": changed.name().replace('.', r"\.")});
            merge(&mut target, &json!({"namespace": namespace}));
            let patch = json!({"target": target, "patch": to_yaml(&operations.into())});
            if !patches.contains(&patch) {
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

/// One copy of each object, since a patch finds its target by name. Also a line for each that had several.
///
/// Charts repeat an object to give it another state in a Helm hook. The copy that counts is the last that outlives an install.
pub(super) fn without_repeats<'a>(objects: &[&'a Value]) -> (Vec<&'a Value>, Vec<String>) {
    let is_for_leaving = |object: &Value| {
        let mut events = object["metadata"]["annotations"]["helm.sh/hook"]
            .text()
            .split(',');
        events.all(|event| event.trim().ends_with("-delete"))
    };
    let (mut kept, mut repeated) = (Vec::<&Value>::new(), BTreeSet::new());
    for &object in objects {
        let is_same = |other: &&mut &Value| {
            (other.title(), &other["apiVersion"]) == (object.title(), &object["apiVersion"])
        };
        match kept.iter_mut().find(is_same) {
            Some(earlier) if !object.name().is_empty() => {
                repeated.insert(object.title());
                if !is_for_leaving(object) {
                    *earlier = object;
                }
            }
            _ => kept.push(object),
        }
    }
    let line = |title| {
        format!(
            "risk: {title}: the input has it more than once, and kustomize refuses such a base. Keep only the last copy that is not a Helm hook for deletion, which the patches are written for"
        )
    };
    (kept, repeated.into_iter().map(line).collect())
}

/// JSON patch operations. Each change comes after a `test`, so that the build fails once the chart has moved on.
fn write_operations(change: &Change<'_>, path: &str, operations: &mut Vec<Value>) {
    match change {
        Change::Set { was, now } => {
            // In kustomize, a test for null also passes for a key that is absent.
            operations.push(json!({"op": "test", "path": path, "value": was}));
            let op = if was.is_some() { "replace" } else { "add" };
            operations.push(json!({"op": op, "path": path, "value": now}));
        }
        Change::Map(fields) => {
            for (key, change) in fields {
                let key = key.replace('~', "~0").replace('/', "~1");
                write_operations(change, &format!("{path}/{key}"), operations);
            }
        }
        Change::List {
            before,
            after,
            edited,
        } => {
            for (index, change) in edited {
                let path = format!("{path}/{index}");
                if let Some(name) = before[*index].get("name") {
                    operations
                        .push(json!({"op": "test", "path": format!("{path}/name"), "value": name}));
                }
                write_operations(change, &path, operations);
            }
            for item in after.iter().skip(before.len()) {
                operations.push(json!({"op": "add", "path": format!("{path}/-"), "value": item}));
            }
        }
    }
}
