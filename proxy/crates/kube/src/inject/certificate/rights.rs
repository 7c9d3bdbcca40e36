//! What the input lets the webhook's service account do with a Secret.

use serde_json::Value;

use super::{Target, nearby};
use crate::manifest::{Object, find, lists, selects};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Grant {
    AnySecret,
    ByName,
}

pub(super) fn may(
    target: &Target<'_>,
    objects: &[&Value],
    verb: &str,
    secret: &str,
) -> Option<Grant> {
    let grant = |rule: &Value| match rule["resourceNames"].items() {
        [] => Some(Grant::AnySecret),
        names => names.contains(&secret.into()).then_some(Grant::ByName),
    };
    roles(target, objects)
        .iter()
        .flat_map(|role| role["rules"].items())
        .filter(|rule| lists(&rule["apiGroups"], "") && lists(&rule["resources"], "secrets"))
        .filter(|rule| lists(&rule["verbs"], verb))
        .filter_map(grant)
        .max()
}

/// Those that are bound to it, and those that are aggregated into them.
fn roles<'a>(target: &Target<'_>, objects: &[&'a Value]) -> Vec<&'a Value> {
    let namespace = target.namespace.as_deref();
    let is_the_pod = |subject: &Value| {
        let namespaces = subject["namespace"].as_str().zip(namespace);
        subject["kind"] == "ServiceAccount"
            && subject["name"] == target.pod.service_account()
            && namespaces.is_none_or(|(one, other)| one == other)
    };
    let of_kind = |kind| {
        objects
            .iter()
            .copied()
            .filter(move |one| one.kind() == kind)
    };
    let bound: Vec<_> = nearby("RoleBinding", target, objects)
        .chain(of_kind("ClusterRoleBinding"))
        .filter(|binding| binding["subjects"].items().iter().any(is_the_pod))
        .filter_map(|binding| {
            let (kind, name) = (&binding["roleRef"]["kind"], &binding["roleRef"]["name"]);
            let scope = namespace.filter(|_| kind == "Role");
            find(objects, kind.text(), scope, name.text())
        })
        .collect();
    let is_aggregated = |role: &&Value| {
        let rules = bound.iter().map(|role| &role["aggregationRule"]);
        rules
            .flat_map(|rule| rule["clusterRoleSelectors"].items())
            .any(|selector| selects(selector, &role["metadata"]["labels"]))
    };
    let aggregated = of_kind("ClusterRole").filter(is_aggregated);
    aggregated.chain(bound.iter().copied()).collect()
}
