//! Which writes a hook is called for.

use serde_json::{Value, json};

use super::{Hook, Object, selects};

pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

fn lists(rule: &Value, field: &str, wanted: &str) -> bool {
    let matches = |entry: &Value| [wanted, "*", "*/*"].contains(&entry.text());
    rule[field].items().iter().any(matches)
}

impl Hook<'_> {
    /// By its rules alone, without its selectors.
    pub fn covers(&self, operation: &str, group: &str, resource: &str) -> bool {
        self.spec["rules"].items().iter().any(|rule| {
            lists(rule, "operations", operation)
                && lists(rule, "apiGroups", group)
                && lists(rule, "resources", resource)
        })
    }

    /// What it reviews that the cluster cannot live without, such as "leases and nodes".
    pub fn vital_writes(&self) -> Option<String> {
        // Heartbeats and the control plane's own objects have not opted in with a label.
        if !selects(&self.spec["objectSelector"], &Value::Null) {
            return None;
        }
        let reaches = |name| selects(&self.spec["namespaceSelector"], &json!({NAME_LABEL: name}));
        let writes = |group, resource| {
            self.covers("CREATE", group, resource) || self.covers("UPDATE", group, resource)
        };
        let leases = writes("coordination.k8s.io", "leases")
            && (reaches("kube-node-lease") || reaches("kube-system"));
        let nodes =
            writes("", "nodes") || self.spec["rules"].to_string().contains("\"nodes/status\"");
        let system = reaches("kube-system")
            && ([
                "pods",
                "configmaps",
                "secrets",
                "endpoints",
                "serviceaccounts",
            ]
            .into_iter()
            .any(|resource| writes("", resource))
                || ["deployments", "replicasets", "daemonsets"]
                    .into_iter()
                    .any(|resource| writes("apps", resource)));
        let all = [
            (leases, "leases"),
            (nodes, "nodes"),
            (system, "kube-system"),
        ];
        let covered: Vec<_> = all
            .into_iter()
            .filter_map(|(is_covered, name)| is_covered.then_some(name))
            .collect();
        (!covered.is_empty()).then(|| covered.join(" and "))
    }
}
