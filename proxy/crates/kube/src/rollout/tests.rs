use serde_json::{Value, json};

use super::{
    installed::Installed,
    step::{Step, Write},
};
use crate::{
    cluster::{Cluster, Facts},
    manifest::{Object, merge},
    names::{LEAVING, REVISION},
};

fn with(mut object: Value, patch: Value) -> Value {
    merge(&mut object, &patch);
    object
}

fn deployment(replicas: u32) -> Value {
    let labels = json!({"app": "hook"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "hook"}]}});
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"kind": "Deployment", "metadata": {"name": "hook", "namespace": "demo"}, "spec": spec})
}

fn pod(name: &str, revision: Option<&str>, is_ready: bool) -> Value {
    let owner = json!({"kind": "ReplicaSet", "name": "hook-abc", "uid": "1", "controller": true});
    let metadata = json!({"name": name, "namespace": "demo", "labels": {"app": "hook", "pod-template-hash": "abc"}, "annotations": {REVISION: revision}, "ownerReferences": [owner]});
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
    json!({"kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "hook"}]}, "status": {"phase": "Running", "conditions": [ready]}})
}

fn leaving(pod: Value) -> Value {
    with(
        pod,
        json!({"metadata": {"labels": {"pod-template-hash": null, LEAVING: "abc"}}}),
    )
}

/// The first object is the workload.
fn on<T>(objects: Vec<Value>, read: impl FnOnce(&Installed<'_>) -> T) -> T {
    let facts = Facts {
        objects,
        ..Facts::new(true, None)
    };
    let cluster = Cluster::of(&facts);
    read(&Installed::find(&cluster, &facts.objects[0].reference()).unwrap())
}

/// What is done to which pod, on the way to `revision`.
fn next(objects: Vec<Value>, revision: Option<&str>) -> Vec<(&'static str, String)> {
    let action = |write: Write| match write {
        Write::Patch { object, patch } => {
            let labels = &patch["metadata"]["labels"];
            let verb = match (
                labels[LEAVING].is_string(),
                labels["pod-template-hash"].is_string(),
            ) {
                (true, _) => "release",
                (_, true) => "give back",
                _ => "drain",
            };
            Some((verb, object.name().to_owned()))
        }
        Write::Delete(pod) => Some(("delete", pod.name().to_owned())),
        Write::Evict(pod) => Some(("evict", pod.name().to_owned())),
        _ => None,
    };
    match on(objects, |installed| installed.replace_pods(revision)) {
        Step::Write(writes, _) => writes.into_iter().filter_map(action).collect(),
        Step::Done => Vec::new(),
        _ => vec![("wait", String::new())],
    }
}

#[test]
fn an_old_pod_serves_until_its_replacement_is_ready() {
    let (old, to) = (pod("old", None, true), Some("1"));
    assert_eq!(
        next(vec![deployment(1), old.clone()], to),
        [("release", "old".into())]
    );
    let old = leaving(old);
    assert_eq!(
        next(vec![deployment(1), old.clone()], to),
        [("wait", String::new())]
    );
    assert_eq!(
        next(vec![deployment(1), old.clone(), pod("new", to, false)], to),
        [("wait", String::new())]
    );
    assert_eq!(
        next(vec![deployment(1), old, pod("new", to, true)], to),
        [("drain", "old".into()), ("delete", "old".into())]
    );
    assert_eq!(next(vec![deployment(1), pod("new", to, true)], to), []);
}

#[test]
fn going_back_keeps_the_pod_that_has_served_all_along() {
    let objects = vec![
        deployment(1),
        leaving(pod("old", None, true)),
        pod("new", Some("1"), false),
    ];
    assert_eq!(next(objects, None), [("give back", "old".into())]);
}

#[test]
fn a_pod_that_was_half_drained_is_deleted_and_never_given_back() {
    let drained = with(
        leaving(pod("old", None, true)),
        json!({"metadata": {"labels": {"app": null}}}),
    );
    assert_eq!(
        next(
            vec![deployment(1), drained, pod("new", Some("1"), true)],
            None
        ),
        [("delete", "old".into())]
    );
}

#[test]
fn where_no_extra_pod_is_allowed_one_at_a_time_is_evicted() {
    let strict = with(
        deployment(2),
        json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0}}}}),
    );
    assert_eq!(
        next(
            vec![strict.clone(), pod("a", None, true), pod("b", None, true)],
            Some("1")
        ),
        [("evict", "a".into())]
    );
    assert_eq!(
        next(
            vec![strict, pod("b", None, true), pod("c", Some("1"), false)],
            Some("1")
        ),
        [("wait", String::new())]
    );
}

#[test]
fn the_pod_of_a_job_with_the_same_labels_is_left_alone() {
    let mut job = pod("job", None, false);
    job["metadata"]["ownerReferences"] = json!([{"kind": "Job", "name": "hook-abc"}]);
    assert_eq!(
        next(
            vec![deployment(1), job, pod("new", Some("1"), true)],
            Some("1")
        ),
        []
    );
}

#[test]
fn only_what_leaves_with_the_webhook_owns_its_objects() {
    let release =
        |name: &str| json!({"metadata": {"annotations": {"meta.helm.sh/release-name": name}}});
    let binding = |name: &str| {
        let subject = json!({"kind": "ServiceAccount", "name": "default", "namespace": "demo"});
        with(
            json!({"kind": "ClusterRoleBinding", "metadata": {"name": name}, "subjects": [subject]}),
            release("hook"),
        )
    };
    let kept = with(
        binding("kept"),
        json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}),
    );
    let objects = vec![
        with(deployment(1), release("hook")),
        binding("own"),
        with(binding("foreign"), release("other")),
        kept,
    ];
    let owners = on(objects, |installed| installed.owners());
    assert_eq!(
        owners
            .iter()
            .map(|owner| owner["name"].text())
            .collect::<Vec<_>>(),
        ["own"]
    );
}

#[test]
fn a_service_owns_through_its_address_and_two_owners_are_enough() {
    let installed = |kind: &str, content: Value| {
        let metadata =
            json!({"name": "hook", "annotations": {"meta.helm.sh/release-name": "hook"}});
        with(json!({"kind": kind, "metadata": metadata}), content)
    };
    let in_demo = json!({"namespace": "demo"});
    let spec =
        json!({"clusterIP": "10.96.0.7", "selector": {"app": "hook"}, "ports": [{"port": 443}]});
    let service = installed("Service", json!({"metadata": in_demo, "spec": spec}));
    let hook = json!({"name": "a.example.com", "clientConfig": {"service": {"name": "hook", "namespace": "demo"}}});
    let subject = json!({"kind": "ServiceAccount", "name": "default", "namespace": "demo"});
    let binding = installed("ClusterRoleBinding", json!({"subjects": [subject]}));
    let kinds_with = |more: &[&Value]| {
        let mut objects = vec![
            installed("Deployment", deployment(1)),
            installed("MutatingWebhookConfiguration", json!({"webhooks": [hook]})),
            json!({"kind": "IPAddress", "metadata": {"name": "10.96.0.7"}}),
        ];
        objects.extend(more.iter().copied().cloned());
        let owners = on(objects, |installed| installed.owners());
        Value::from_iter(owners.iter().map(Object::kind))
    };

    assert_eq!(
        kinds_with(&[&service]),
        json!(["IPAddress", "MutatingWebhookConfiguration"])
    );
    assert_eq!(
        kinds_with(&[&service, &binding]),
        json!(["IPAddress", "ClusterRoleBinding"])
    );
    let kept = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    let headless = json!({"spec": {"clusterIP": "None"}});
    for patch in [kept, headless] {
        assert_eq!(
            kinds_with(&[&with(service.clone(), patch), &binding]),
            json!(["ClusterRoleBinding", "MutatingWebhookConfiguration"])
        );
    }
}
