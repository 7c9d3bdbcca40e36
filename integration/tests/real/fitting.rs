//! The API server admits what `inject` writes: under a namespace's rules, and over what it has already.

use integration::*;

use crate::manifests::{FLAGS, started};

/// Its requests equal its limits, and nothing ever calls its hook.
fn product(cluster: &Cluster, namespace: &str) -> Manifests {
    cluster.must(&format!("create namespace {namespace}"));
    cluster.must(&format!("create serviceaccount default -n {namespace}"));
    Manifests::product(namespace)
        .container(json!({"resources": guaranteed()}))
        .hook(json!({"rules": null}))
}

fn guaranteed() -> Value {
    let amounts = json!({"cpu": "100m", "memory": "128Mi"});
    json!({"requests": amounts, "limits": amounts})
}

fn object(kind: &str, namespace: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "team", "namespace": namespace}, "spec": spec})
}

/// No controller runs here, so this makes the Deployment's Pod in its place.
fn try_pod(cluster: &Cluster, manifests: &Manifests) -> Ran {
    let namespace = manifests.get("Deployment")["metadata"]["namespace"]
        .as_str()
        .unwrap();
    let pod = object("Pod", namespace, manifests.pod_spec().clone());
    cluster.kubectl("create --dry-run=server -o json -f -", pod.to_string())
}

/// Returns the Pod, as the server would store it.
#[track_caller]
fn admitted(cluster: &Cluster, injected: &Manifests) -> Value {
    let apply = "apply --dry-run=server --validate=strict -f -";
    cluster.kubectl(apply, injected.to_string()).succeeds();
    serde_json::from_str(&try_pod(cluster, injected).succeeds()).unwrap()
}

/// The same, with the resources that the sidecar gets where nothing constrains it.
fn unfitted(injected: &Manifests) -> Manifests {
    let usual = Manifests::product("demo").inject(&[]).sidecar()["resources"].clone();
    let set = |manifests: Manifests, resources| {
        manifests.edit(
            "Deployment",
            "/spec/template/spec/initContainers/0",
            json!({"resources": resources}),
        )
    };
    set(set(injected.clone(), Value::Null), usual)
}

#[track_caller]
fn assert_only_the_fitted_pod_passes(cluster: &Cluster, injected: &Manifests, complaint: &str) {
    let unfitted = unfitted(injected);
    eventually(complaint, || {
        try_pod(cluster, &unfitted).stderr.contains(complaint)
    });
    admitted(cluster, injected);
}

#[test]
fn both_added_containers_pass_a_quota_that_demands_limits() {
    let cluster = started();
    let hard = json!({"limits.cpu": "4", "limits.memory": "4Gi"});
    let quota = object("ResourceQuota", "demo", json!({"hard": hard}));
    let product = product(&cluster, "demo")
        .args(&["--port=9443"])
        .with(quota.clone());
    cluster.apply(quota);
    // A quota counts only once its controller has written this.
    let status =
        json!({"status": {"hard": hard, "used": {"limits.cpu": "0", "limits.memory": "0"}}});
    cluster.must(&format!(
        "patch quota team -n demo --subresource status --type merge -p {status}"
    ));

    let injected = product.inject(&[]);
    assert_eq!(
        injected.pod_spec()["initContainers"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_only_the_fitted_pod_passes(&cluster, &injected, "must specify limits.cpu");
}

#[test]
fn the_added_containers_fit_a_limit_range_and_the_pods_own_resources() {
    let cluster = started();
    let floor = json!({"limits": [{"type": "Container", "min": {"cpu": "50m", "memory": "64Mi"}}]});
    let range = object("LimitRange", "floor", floor);
    let injected = product(&cluster, "floor").with(range.clone()).inject(&[]);
    cluster.apply(range);
    assert_only_the_fitted_pod_passes(&cluster, &injected, "minimum cpu usage per Container");

    let injected = product(&cluster, "shared")
        .pod(json!({"resources": guaranteed()}))
        .inject(&[]);
    assert_only_the_fitted_pod_passes(&cluster, &injected, "aggregate container requests");
}

#[test]
fn inject_tells_of_a_lost_class_of_service_and_of_a_new_port_and_the_pods_are_admitted() {
    let cluster = started();
    let class = |manifests: &Manifests| admitted(&cluster, manifests)["status"]["qosClass"].take();
    let plain = product(&cluster, "class");
    assert_eq!(
        [class(&plain), class(&plain.inject(&[]))],
        ["Guaranteed", "Burstable"]
    );
    assert_contains(&plain.try_inject(&[]).stderr, &["! resources "]);

    // This level forbids the redirect, so the Service has to lead to another port.
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "private", "labels": labels}});
    let private = product(&cluster, "private")
        .container(
            json!({"args": ["--port=10250"], "ports": [{"name": "https", "containerPort": 10250}]}),
        )
        .with(namespace.clone());
    cluster.apply(namespace);
    let flags = ["--aggregator", "prepare"];
    assert_contains(&private.try_inject(&flags).stderr, &["! firewall "]);
    admitted(&cluster, &private.inject(&flags));
    let chosen = private.inject(&[&flags[..], &["--sidecar-port", "8443"]].concat());
    assert_eq!(
        chosen.get("Service")["spec"]["ports"][0]["targetPort"],
        8443
    );
    admitted(&cluster, &chosen);
}

#[test]
fn an_injected_export_can_be_applied_twice() {
    let cluster = started();
    cluster.apply(product(&cluster, "demo"));
    for (format, mode) in [("yaml", "observe"), ("json", "enforce")] {
        let get = format!(
            "get deployments,services,configmaps,validatingwebhookconfigurations -n demo -o {format}"
        );
        let export = cluster.kubectl(&get, "").succeeds();
        let injected = cli(
            &[&["inject"], &FLAGS[..2], &["--mode", mode]].concat(),
            export,
        )
        .succeeds();
        cluster.apply(&injected);
        let applied = cluster.get("deployment hook -n demo");
        cluster.apply(&injected);
        let again = cluster.get("deployment hook -n demo");
        assert_eq!(again["spec"], applied["spec"]);
        assert_eq!(
            again["spec"]["template"]["spec"]["initContainers"][0]["name"],
            "webhook-auth-proxy"
        );
        assert_contains(
            &cluster.must("get configmaps -n demo -o yaml"),
            &[&format!("mode: {mode}")],
        );
    }
}
