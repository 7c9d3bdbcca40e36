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

/// `objects` are policies and their bindings. A second pass of each must change nothing.
/// The spares come first, so that they are whole while the others are written.
pub(crate) fn while_owned(objects: Vec<Value>, owners: &[Value]) -> Vec<Value> {
    let Some(first) = owners.first() else {
        return objects;
    };
    let spares = owners.get(1).into_iter().flat_map(|second| {
        objects
            .iter()
            .map(move |object| copy(object, spare_name(object.name()), second))
    });
    let others = objects
        .iter()
        .map(|object| copy(object, object.name().to_owned(), first));
    spares.chain(others).collect()
}

fn copy(object: &Value, name: String, owner: &Value) -> Value {
    let spec = if object.kind() == "MutatingAdmissionPolicy" {
        // A reinstall gives the same name to another object.
        let is_same = format!("params.metadata.uid == {}", owner["uid"]);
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
