//! A write that makes the API server call a hook, and stores nothing.

use serde_json::Value;

use crate::{
    cluster::{Cluster, Hook, selects},
    manifest::Object,
};

/// What kubectl can make without a file: the API group, the resource and the command.
const GENERATORS: [(&str, &str, &str); 8] = [
    ("", "configmaps", "create configmap probe"),
    ("", "pods", "run probe --image=probe"),
    (
        "apps",
        "deployments",
        "create deployment probe --image=probe",
    ),
    ("", "secrets", "create secret generic probe"),
    ("", "services", "create service clusterip probe --tcp=80"),
    ("batch", "jobs", "create job probe --image=probe"),
    (
        "networking.k8s.io",
        "ingresses",
        "create ingress probe --rule=probe.example/=probe:80",
    ),
    ("", "namespaces", "create namespace probe"),
];

/// One whose writes the hook reviews.
pub(crate) fn namespace_for<'a>(hook: &Hook<'_>, cluster: &Cluster<'a>) -> Option<&'a str> {
    let is_selected = |name: &&str| {
        is_plain(name)
            && selects(
                &hook.spec["namespaceSelector"],
                &cluster.namespace_labels(name),
            )
    };
    ["default"]
        .into_iter()
        .chain(cluster.namespaces())
        .find(is_selected)
}

pub(super) fn write_for(hook: &Hook<'_>, cluster: &Cluster<'_>) -> Option<String> {
    let namespace = namespace_for(hook, cluster);
    let mut write = format!(
        "`kubectl {} -n {} --dry-run=server`",
        command(hook)?,
        namespace.unwrap_or("NAMESPACE")
    );
    if namespace.is_none() {
        write += &format!(
            ", in a namespace that matches {}",
            hook.spec["namespaceSelector"]
        );
    }
    if !selects(&hook.spec["objectSelector"], &Value::Null) {
        write += &format!(", with labels that match {}", hook.spec["objectSelector"]);
    }
    if !hook.spec["matchConditions"].items().is_empty() {
        write += ", if that meets its matchConditions";
    }
    Some(write)
}

fn command(hook: &Hook<'_>) -> Option<String> {
    let generator = GENERATORS
        .iter()
        .find(|(group, resource, _)| hook.covers("CREATE", group, resource));
    if let Some((_, _, command)) = generator {
        return Some((*command).to_owned());
    }
    hook.spec["rules"].items().iter().find_map(|rule| {
        let group = rule["apiGroups"][0].text();
        let mut resources = rule["resources"].items().iter().map(Object::text);
        let resource = resources.find(|name| is_plain(name) || name.starts_with('*'))?;
        let name = if is_plain(resource) {
            resource
        } else {
            "RESOURCE"
        };
        let name = if is_plain(group) {
            format!("{name}.{group}")
        } else {
            name.to_owned()
        };
        [
            ("UPDATE", format!("annotate {name} NAME probe=1")),
            ("CREATE", format!("create -f FILE-WITH-{name}")),
            ("DELETE", format!("delete {name} NAME")),
        ]
        .into_iter()
        .find_map(|(operation, command)| hook.covers(operation, group, resource).then_some(command))
    })
}

/// Only such a name goes into a command that someone will paste.
fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}
