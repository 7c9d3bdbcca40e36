//! A Pod's review as the API server writes it. `managedFields` make half of it short keys, escapes
//! and empty objects, which is the hardest text for a scanner.

use integration::*;

/// Of about this size, grown by containers.
pub(crate) fn pod_review(bytes: usize) -> String {
    let container = container();
    let owned = format!(r#""k:{{\"name\":\"@NAME@\"}}":{}"#, fields_of(&container));
    let (template, container) = (template().to_string(), container.to_string());
    let count = bytes
        .saturating_sub(template.len())
        .div_ceil(container.len() + owned.len());
    let repeated = |text: &str| {
        let copies = (0..count).map(|index| text.replace("@NAME@", &format!("c{index:05}")));
        copies.collect::<Vec<_>>().join(",")
    };
    template
        .replace(r#""@OWNED@""#, &format!("{{{}}}", repeated(&owned)))
        .replace(r#""@CONTAINERS@""#, &format!("[{}]", repeated(&container)))
}

fn container() -> Value {
    json!({
        "name": "@NAME@",
        "image": "registry.example/team/app:1.2.3",
        "args": ["--port=8080"],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "env": [{"name": "LOG_LEVEL", "value": "info"}],
        "resources": {"limits": {"memory": "128Mi"}, "requests": {"cpu": "100m", "memory": "64Mi"}},
        "volumeMounts": [{"name": "kube-api-access-x7k2p", "readOnly": true, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "imagePullPolicy": "IfNotPresent",
    })
}

/// A value in `FieldsV1` form, with the objects of a list keyed by their names.
fn fields_of(value: &Value) -> Value {
    let members: Vec<_> = match value {
        Value::Object(object) => object
            .iter()
            .map(|(key, member)| (format!("f:{key}"), fields_of(member)))
            .collect(),
        Value::Array(items) if items.iter().all(Value::is_object) => items
            .iter()
            .map(|item| {
                (
                    format!("k:{}", json!({"name": item["name"]})),
                    fields_of(item),
                )
            })
            .collect(),
        _ => return json!({}),
    };
    [(".".into(), json!({}))]
        .into_iter()
        .chain(members)
        .collect()
}

fn template() -> Value {
    let labels = json!({"app": "web", "pod-template-hash": "6d4cf56db6"});
    let manager = json!({
        "manager": "kube-controller-manager",
        "operation": "Update",
        "apiVersion": "v1",
        "time": "2026-01-05T09:30:00Z",
        "fieldsType": "FieldsV1",
        "fieldsV1": {
            "f:metadata": {"f:generateName": {}, "f:labels": fields_of(&labels)},
            "f:spec": {"f:containers": "@OWNED@", "f:dnsPolicy": {}, "f:restartPolicy": {}, "f:schedulerName": {}},
        },
    });
    let request = json!({
        "userInfo": {
            "username": "system:serviceaccount:kube-system:replicaset-controller",
            "groups": ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"],
        },
        "object": {
            "metadata": {"generateName": "web-6d4cf56db6-", "labels": labels, "managedFields": [manager]},
            "spec": {"containers": "@CONTAINERS@", "restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "schedulerName": "default-scheduler"},
            "status": {"phase": "Pending", "qosClass": "Burstable"},
        },
        "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"},
    });
    merged(review("", "Pod"), json!({"request": request}))
}
