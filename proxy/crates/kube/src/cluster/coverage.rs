//! Which writes a hook is called for.

use serde_json::{Value, json};

use super::{hook::Hook, selector::selects};
use crate::{
    manifest::{Object, listed_in},
    names::NAME_LABEL,
};

impl Hook<'_> {
    /// By its rules alone, without its selectors.
    pub(crate) fn covers(&self, operation: &str, group: &str, resource: &str) -> bool {
        self.spec["rules"].items().iter().any(|rule| {
            listed_in(&rule["operations"], operation)
                && listed_in(&rule["apiGroups"], group)
                && listed_in(&rule["resources"], resource)
        })
    }

    pub(crate) fn covers_group(&self, group: &str) -> bool {
        let mut rules = self.spec["rules"].items().iter();
        rules.any(|rule| listed_in(&rule["apiGroups"], group))
    }

    /// Their status too, which is how the API server marks one available again.
    pub(crate) fn covers_api_services(&self) -> bool {
        self.spec["rules"].items().iter().any(|rule| {
            let mut resources = rule["resources"]
                .items()
                .iter()
                .filter_map(|entry| entry.text().split('/').next());
            listed_in(&rule["apiGroups"], "apiregistration.k8s.io")
                && resources.any(|resource| ["*", "apiservices"].contains(&resource))
                && rule["scope"] != "Namespaced"
        })
    }

    /// What it reviews that the cluster cannot live without, such as "leases and nodes".
    pub(crate) fn vital_writes(&self) -> Option<String> {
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
