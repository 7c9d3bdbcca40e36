//! Policies that act only while one of their owners exists.
//!
//! After an uninstall, the garbage collector and the API server take seconds to drop a policy. It would give a quick
//! reinstall a sidecar and moved hooks, whose ConfigMap and APIService are about to go. A policy's parameter is
//! looked up afresh for each request, so each owner is made the parameter of one copy.

use serde_json::{Value, json};

use crate::{
    manifest::{Object, merge},
    names::spare_name,
};

/// Velero puts this label on all that it restores.
const RESTORED: &str = "velero.io/restore-name";

/// `objects` are policies, each followed by its binding. A second pass of a policy must change nothing.
/// The result is in the order for writing: a binding's parameter is ignored until its policy asks for one,
/// while a policy that gets none fails.
pub(crate) fn while_owned(objects: &[Value], owners: &[Value]) -> Vec<Value> {
    let copies = |owner: &Value, name: fn(&str) -> String| {
        let copy = |object: &Value| copy(object, name(object.name()), owner);
        objects.iter().rev().map(copy).collect::<Vec<_>>()
    };
    match owners {
        [] => objects.to_vec(),
        [only] => copies(only, str::to_owned),
        [first, second, ..] => [copies(second, spare_name), copies(first, str::to_owned)].concat(),
    }
}

fn copy(object: &Value, name: String, owner: &Value) -> Value {
    let spec = if object.kind() == "MutatingAdmissionPolicy" {
        // A reinstall gives the same name to another object. So does a restore, but that brings the policy back too.
        let is_same = format!(
            "params.metadata.uid == {} || params.metadata.?labels[?'{RESTORED}'].hasValue()",
            owner["uid"]
        );
        let own = json!({"name": "owner-exists", "expression": is_same});
        let conditions = [object["spec"]["matchConditions"].items(), &[own]].concat();
        let kind = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"]});
        json!({"paramKind": kind, "matchConditions": conditions})
    } else {
        let parameter = json!({"name": owner["name"], "parameterNotFoundAction": "Allow"});
        json!({"policyName": name, "paramRef": parameter})
    };
    let mut copy = object.clone();
    merge(
        &mut copy,
        &json!({"metadata": {"name": name}, "spec": spec}),
    );
    copy
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{render::service_policy, settings::PolicyVersion, testing::Product};

    #[test]
    fn no_policy_asks_for_a_parameter_before_its_binding_has_one() {
        let workload = Product::new().reference("Deployment");
        let objects = service_policy(&workload, &[], PolicyVersion::V1);
        let owners = ["a", "b"].map(|name| json!({"kind": "IPAddress", "name": name, "uid": name}));
        for count in [1, 2] {
            let written = while_owned(&objects, &owners[..count]);
            assert_eq!(written.len(), 2 * count);
            for pair in written.chunks(2) {
                assert_eq!(pair[0]["spec"]["policyName"], pair[1].name());
                assert!(pair[0]["spec"]["paramRef"].is_object());
                assert!(pair[1]["spec"]["paramKind"].is_object());
            }
        }
    }
}
