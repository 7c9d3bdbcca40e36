//! What `kubectl get` prints is not a manifest yet.

use serde_json::{Value, json};

use super::edit::merge;

/// Without what the server has added, which would make a second `kubectl apply` fail. `None` if it is no export.
pub(crate) fn as_manifest(object: &Value) -> Option<Value> {
    object["metadata"].get("resourceVersion")?;
    let annotations = json!({
        "kubectl.kubernetes.io/last-applied-configuration": null,
        "deployment.kubernetes.io/revision": null,
    });
    let mut metadata = json!({
        "resourceVersion": null, "uid": null, "generation": null,
        "creationTimestamp": null, "managedFields": null, "selfLink": null,
    });
    if object["metadata"]["annotations"].is_object() {
        metadata["annotations"] = annotations;
    }
    let mut manifest = object.clone();
    merge(
        &mut manifest,
        &json!({"metadata": metadata, "status": null}),
    );
    Some(manifest)
}
