//! An injection as kustomize patches, for Argo CD and Flux, which cannot run a post-renderer.

use serde_json::{Value, json};

use super::{
    cel::segment,
    edits::{ApplyError, Edits, generated},
};
use crate::{
    cluster::Cluster,
    manifest::{Difference, Object, diff, merge, to_yaml},
    plan::Plan,
};

/// Tells a component that may be written over from a user's own kustomization.
pub const COMPONENT_MARK: &str = "# Written by `webhook-auth-proxy inject --kustomize`.\n";
const RESOURCES: &str = "resources.yaml";

pub struct Component {
    /// Each with its name.
    pub files: [(&'static str, String); 2],
}

impl Component {
    pub(crate) fn new(cluster: &Cluster<'_>, plan: &Plan) -> Result<Self, ApplyError> {
        let (edits, mut patches) = (Edits::new(plan)?, Vec::new());
        for &original in &cluster.objects.all {
            let changed = edits.applied(original)?;
            let Some(difference) = changed
                .as_ref()
                .and_then(|changed| diff(Some(original), changed))
            else {
                continue;
            };
            let mut operations = Vec::new();
            write_operations(&difference, "", &mut operations);
            // A target's name is a regular expression.
            let mut target =
                json!({"kind": original.kind(), "name": original.name().replace('.', r"\.")});
            // Charts give cluster-wide objects a namespace at times, by which kustomize would not find them.
            let is_cluster_wide = original.kind().ends_with("WebhookConfiguration")
                || original.kind() == "CustomResourceDefinition";
            merge(
                &mut target,
                &json!({"namespace": original.namespace().filter(|_| !is_cluster_wide)}),
            );
            patches.push(json!({"target": target, "patch": to_yaml(&operations.into())}));
        }
        let kustomization = json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "resources": [RESOURCES], "patches": patches});
        let resources = plan
            .injections
            .iter()
            .flat_map(generated)
            .map(|object| format!("---\n{}", to_yaml(&object)));
        Ok(Self {
            files: [
                (
                    "kustomization.yaml",
                    COMPONENT_MARK.to_owned() + &to_yaml(&kustomization),
                ),
                (RESOURCES, resources.collect()),
            ],
        })
    }
}

/// JSON patch operations. Each change comes after a `test`, so that the build fails once the chart has moved on.
fn write_operations(change: &Difference<'_>, path: &str, operations: &mut Vec<Value>) {
    match change {
        Difference::Set { was, now } => {
            // In kustomize, a test for null also passes for a key that is absent.
            operations.push(json!({"op": "test", "path": path, "value": was}));
            let op = if was.is_some() { "replace" } else { "add" };
            operations.push(json!({"op": op, "path": path, "value": now}));
        }
        Difference::Removed { .. } => operations.push(json!({"op": "remove", "path": path})),
        Difference::Map(fields) => {
            for (key, change) in fields {
                let key = segment(key);
                write_operations(change, &format!("{path}/{key}"), operations);
            }
        }
        Difference::List {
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
