//! What the ClusterRoles in some manifests let a pod write.

use serde_json::Value;

use super::{Object, Pod, selects};

const WRITES: [&str; 3] = ["create", "update", "patch"];
const WEBHOOK_CONFIGURATIONS: [&str; 2] = [
    "validatingwebhookconfigurations",
    "mutatingwebhookconfigurations",
];

/// The rules that a pod has, or may have: a role that the input binds to no one may be anyone's.
pub(crate) struct Rights<'a> {
    rules: Vec<&'a Value>,
    is_cluster_admin: bool,
}

impl<'a> Rights<'a> {
    pub(crate) fn of(pod: &Pod<'_>, objects: &[&'a Value]) -> Self {
        let of_kind = |kind| {
            objects
                .iter()
                .copied()
                .filter(move |one| one.kind() == kind)
        };
        let bindings_of = |role: &str| -> Vec<_> {
            let bindings = of_kind("ClusterRoleBinding");
            bindings
                .filter(|one| one["roleRef"]["name"] == role)
                .collect()
        };
        let is_for_pod = |binding: &&Value| {
            binding["subjects"].items().iter().any(|subject| {
                subject["kind"] == "ServiceAccount"
                    && subject["name"] == pod.service_account()
                    && pod.owner.may_be_in(subject["namespace"].as_str())
            })
        };
        let applies = |role: &&'a Value| {
            let aggregates = |other: &&Value| {
                let selectors = other["aggregationRule"]["clusterRoleSelectors"].items();
                let labels = &role["metadata"]["labels"];
                selectors.iter().any(|selector| selects(selector, labels))
            };
            let holders = of_kind("ClusterRole").filter(aggregates).chain([*role]);
            let bindings: Vec<_> = holders.flat_map(|one| bindings_of(one.name())).collect();
            bindings.is_empty() || bindings.iter().any(is_for_pod)
        };
        let roles = of_kind("ClusterRole").filter(applies);
        Self {
            rules: roles.flat_map(|role| role["rules"].items()).collect(),
            is_cluster_admin: bindings_of("cluster-admin").iter().any(is_for_pod),
        }
    }

    /// A webhook configuration or a CRD.
    pub(crate) fn may_write(&self, object: &Value) -> bool {
        let resource = format!("{}s", object.kind().to_lowercase());
        self.writes(&resource, Some(object.name()))
    }

    pub(crate) fn may_write_definitions(&self) -> bool {
        self.writes("customresourcedefinitions", None)
    }

    pub(crate) fn may_write_hooks(&self) -> bool {
        WEBHOOK_CONFIGURATIONS
            .iter()
            .any(|resource| self.writes(resource, None))
    }

    /// By a rule that says so in as many words, which shows an intent that a wildcard does not.
    pub(crate) fn is_meant_to_create_hooks(&self) -> bool {
        self.rules.iter().any(|rule| {
            let mut resources = rule["resources"].items().iter();
            resources.any(|resource| WEBHOOK_CONFIGURATIONS.contains(&resource.text()))
                && lists(&rule["verbs"], "create")
                && rule["resourceNames"].items().is_empty()
        })
    }

    /// With no `name`, any one will do.
    fn writes(&self, resource: &str, name: Option<&str>) -> bool {
        let group = match resource {
            "customresourcedefinitions" => "apiextensions.k8s.io",
            _ => "admissionregistration.k8s.io",
        };
        self.is_cluster_admin
            || self.rules.iter().any(|rule| {
                let names = &rule["resourceNames"];
                lists(&rule["apiGroups"], group)
                    && lists(&rule["resources"], resource)
                    && WRITES.iter().any(|verb| lists(&rule["verbs"], verb))
                    && (names.items().is_empty() || name.is_none_or(|name| lists(names, name)))
            })
    }
}

/// Whether a list in a rule has `wanted`, or the wildcard.
pub(crate) fn lists(list: &Value, wanted: &str) -> bool {
    list.items()
        .iter()
        .any(|item| item == wanted || item == "*")
}
