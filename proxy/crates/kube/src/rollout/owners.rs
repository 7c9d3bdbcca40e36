//! Ties what `protect` makes to the webhook's own objects, so that the garbage collector removes it after an uninstall.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::installed::Installed;
use crate::{
    manifest::{Object, is_installed},
    record::generated_for,
};

const RELEASE: [&str; 2] = [
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
];

impl Installed<'_> {
    /// A dependent stays while any of its owners does. Only a cluster-wide object can own an APIService or a policy.
    pub(super) fn owners(&self) -> Vec<Value> {
        let workload = self.workload.object();
        let leaves_with_it = |object: &&Value| {
            RELEASE
                .iter()
                .all(|key| object.annotation(key) == workload.annotation(key))
                && object.annotation("helm.sh/hook").is_none()
                && object.annotation("helm.sh/resource-policy") != Some("keep")
                && generated_for(object).is_none()
        };
        let bindings: Vec<_> = self
            .cluster
            .objects
            .of_kind("ClusterRoleBinding", None)
            .filter(leaves_with_it)
            .filter(|binding| self.is_only_for_it(binding))
            .collect();
        // One that the webhook writes by itself comes and goes, or outlives it.
        let configurations = self
            .admission_hooks()
            .map(|hook| hook.owner)
            .filter(leaves_with_it);
        let configurations: BTreeMap<_, _> = configurations
            .filter(|one| bindings.is_empty() || is_installed(one))
            .map(|one| (one.reference(), one))
            .collect();
        bindings
            .into_iter()
            .chain(configurations.into_values())
            .map(reference_to)
            .collect()
    }

    fn is_only_for_it(&self, binding: &Value) -> bool {
        let (subjects, account) = (
            binding["subjects"].items(),
            self.workload.template.service_account(),
        );
        let is_nearby = |subject: &Value| {
            subject["kind"] == "ServiceAccount"
                && subject["namespace"].as_str() == self.workload.namespace()
        };
        // Anything may be bound to `default`, and stay.
        let is_its_own = account != "default" || binding.annotation(RELEASE[0]).is_some();
        is_its_own
            && subjects.iter().all(is_nearby)
            && subjects.iter().any(|subject| subject["name"] == account)
    }
}

pub(super) fn reference_to(owner: &Value) -> Value {
    json!({"apiVersion": owner["apiVersion"], "kind": owner.kind(), "name": owner.name(), "uid": owner["metadata"]["uid"]})
}
