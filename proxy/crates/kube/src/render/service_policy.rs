//! The policy that sets where some ports of a workload's Services lead, whenever they are written.

use serde_json::{Value, json};

use super::cel::{Policy, add};
use crate::{
    manifest::ObjectRef,
    names::{NAME_LABEL, policy_name},
    settings::PolicyVersion,
};

/// Each target is a Service's name, one of its ports, and the `targetPort` for that.
pub(crate) fn service_policy(
    workload: &ObjectRef,
    targets: &[(&str, u16, Value)],
    version: PolicyVersion,
) -> [Value; 2] {
    let namespace = workload.namespace.as_deref().unwrap_or_default();
    let mut names: Vec<_> = targets.iter().map(|(name, ..)| name).collect();
    names.sort();
    names.dedup();
    let repoint = |(name, port, target): &(&str, u16, Value)| {
        let is_it = format!(
            "object.metadata.name == {} && entry.port == {port} && entry.protocol == 'TCP'",
            json!(name)
        );
        format!(
            "object.spec.ports.transformList(index, entry, {is_it},\n  {})",
            add("'/spec/ports/' + string(index) + '/targetPort'", target)
        )
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["services"], "resourceNames": names});
    let policy = Policy {
        name: policy_name("services", namespace, &workload.name),
        workload,
        version,
        constraints: json!({"namespaceSelector": {"matchLabels": {NAME_LABEL: namespace}}, "resourceRules": [rule]}),
        condition: "has(object.spec.ports)".into(),
        fails_closed: true,
        mutations: targets.iter().map(repoint).collect(),
    };
    policy.objects()
}
