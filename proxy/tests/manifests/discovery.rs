//! From hooks to routes, containers and certificates, on a product that no profile knows.

use integration::*;

use crate::{assert_risk, conversion, https_probe, object, product, twin};

#[test]
fn routes_come_from_hooks_conversions_and_probes() {
    let hook = |kind, name, path| {
        configuration(
            kind,
            name,
            json!({"service": {"name": "hook", "namespace": "demo", "path": path}}),
            json!({}),
        )
    };
    let injected = product()
        .with(hook("Mutating", "defaults", "/mutate/"))
        .with(hook("Validating", "second", "/validate"))
        .with(hook("Mutating", "both", "/both"))
        .with(hook("Validating", "both", "/both"))
        .with(conversion())
        .container(json!({"livenessProbe": https_probe("healthz?verbose"), "readinessProbe": {"httpGet": {"path": "/other", "port": 8081}}}))
        .inject(&[]);
    let expected = json!([
        {"path": "/both", "configurations": ["mutating/both", "validating/both"]},
        {"path": "/convert", "type": "conversion"},
        {"path": "/mutate", "binding": "mutating", "configurations": ["mutating/defaults"]},
        {"path": "/validate", "binding": "validating", "configurations": ["validating/demo", "validating/second"]},
        {"path": "/healthz", "type": "probe"},
    ]);
    assert_eq!(injected.config()["routes"], expected);
    assert_eq!(
        injected.config()["origins"],
        json!(["https://hook.demo.svc:443"])
    );
    let files = Volume::default();
    cli(
        &[
            "check",
            "--config",
            &files.put("config.yaml", injected.config_files()[0]),
        ],
        "",
    )
    .succeeds();
}

#[test]
fn a_url_that_names_a_service_is_followed_and_keeps_its_audience() {
    let config = product()
        .hook(json!({"clientConfig": {"service": null, "url": "https://hook.demo.svc/a//b/../c"}}))
        .inject(&[])
        .config();
    assert_eq!(
        [
            &config["routes"][0]["path"],
            &config["routes"][0]["audiences"][0]
        ],
        ["/a/c", "https://hook.demo.svc/a//b/../c"]
    );
}

#[test]
fn stateful_sets_daemon_sets_and_missing_namespaces_work() {
    for kind in ["StatefulSet", "DaemonSet"] {
        let injected = product()
            .edit("Deployment", "", json!({"kind": kind}))
            .inject(&[]);
        assert_eq!(
            injected.get(kind)["spec"]["template"]["spec"]["initContainers"][0]["name"],
            "webhook-auth-proxy"
        );
    }
    let unplaced = json!({"namespace": null});
    let injected = product()
        .edit("Deployment", "/metadata", unplaced.clone())
        .edit("Service", "/metadata", unplaced)
        .inject(&[]);
    assert_eq!(injected.config()["origins"][0], "https://hook.demo.svc:443");
    assert!(
        injected.get("ConfigMap")["metadata"]
            .get("namespace")
            .is_none()
    );
}

#[test]
fn a_trail_that_ends_stops_it_and_names_the_flag() {
    product()
        .without("Service")
        .try_inject(&[])
        .fails_with(&["Service demo/hook was not found", "--skip demo"]);
    product()
        .without("Deployment")
        .try_inject(&[])
        .fails_with(&["leads to no workload", "--skip demo"]);
    product()
        .without("ValidatingWebhookConfiguration")
        .try_inject(&[])
        .fails_with(&["no webhook to inject", "--profile"]);
    product()
        .hook(json!({"clientConfig": {"service": {"port": 8443}}}))
        .try_inject(&[])
        .fails_with(&["has no port 8443"]);
    product()
        .try_inject(&["--workload", "other"])
        .fails_with(&["--workload other"]);

    let outside = product().with(configuration(
        "Validating",
        "outside",
        json!({"url": "https://hooks.example/x"}),
        json!({}),
    ));
    outside
        .try_inject(&[])
        .fails_with(&["names no Service", "--skip outside"]);
    assert_risk(
        &outside,
        &["--skip", "outside"],
        "no_sidecar",
        &["validating/outside"],
    );
    assert_eq!(cli(&["inject", "--image", "x"], "").code, 2);
    assert_eq!(cli(&["inject", "--mode", "observe"], "").code, 2);
}

#[test]
fn the_container_is_found_by_its_port_or_named() {
    let beside_a_proxy = |webhook: Value| {
        let own = merged(product().pod_spec()["containers"][0].clone(), webhook);
        let proxy = json!({"name": "rbac-proxy", "image": "x", "args": ["--upstream=http://127.0.0.1:9443/"]});
        product().pod(json!({"containers": [proxy, own]})).edit(
            "Service",
            "/spec",
            json!({"ports": [{"port": 443, "targetPort": 9443}]}),
        )
    };
    for webhook in [json!({}), json!({"ports": null})] {
        assert_eq!(
            beside_a_proxy(webhook).inject(&[]).pod_spec()["containers"][1]["args"][0],
            "--listen=127.0.0.1:9443"
        );
    }
    let silent = beside_a_proxy(json!({"ports": null, "args": null}));
    silent
        .try_inject(&[])
        .fails_with(&["rbac-proxy, hook", "--container"]);
    assert!(
        silent
            .inject(&["--container", "hook", "--close-bypass", "none"])
            .pod_spec()["containers"][1]["lifecycle"]
            .is_object()
    );
}

#[test]
fn every_workload_that_serves_the_hook_is_injected_and_no_other() {
    let all = product()
        .with(twin("canary", json!({})))
        .with(twin("worker", json!({"ports": null, "args": null})))
        .edit(
            "Service",
            "/spec",
            json!({"ports": [{"port": 443, "targetPort": 9443}]}),
        );
    assert_eq!(all.inject(&[]).config_files().len(), 2);
    assert_risk(&all, &[], "no_sidecar", &["Deployment demo/worker"]);
    assert_eq!(
        all.inject(&[]).doctor().states(),
        ["unprotected"],
        "it runs the webhook's image"
    );
    let one_by_one = all.inject(&["--workload", "canary"]);
    assert_eq!(one_by_one.config_files().len(), 1);
    assert_eq!(one_by_one.inject(&["--workload", "hook"]), all.inject(&[]));
}

#[test]
fn it_stops_at_a_webhook_that_demands_client_certificates() {
    let with = |flag| product().args(&["--listen=:9443", flag]);
    for flag in [
        "--client-ca-name=ca.crt",
        "--enable-client-verification",
        "--clientCAFile=/x",
        "--authentication=tls",
    ] {
        with(flag)
            .try_inject(&[])
            .fails_with(&["demands client certificates", "clientCertificates"]);
    }
    for harmless in [
        "--client-ca-name=",
        "--enable-client-verification=false",
        "--client-cache-size=9",
        "--metrics-client-ca=/x",
    ] {
        with(harmless).inject(&[]);
    }
    let script = product()
        .container(json!({"command": ["sh", "-c", "hook --client-ca-file /x"], "args": null}));
    script
        .try_inject(&["--close-bypass", "redirect"])
        .fails_with(&["demands client certificates"]);
    let options = json!([{"name": "JAVA_OPTS", "value": "-Xmx1g -Dserver.ssl.client-auth=need"}]);
    product()
        .container(json!({"env": options}))
        .try_inject(&[])
        .fails_with(&["demands client certificates"]);
    let reading = |data| {
        product()
            .container(json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}))
            .with(object("v1", "ConfigMap", "settings", json!({"data": data})))
    };
    for data in [
        json!({"QUARKUS_HTTP_SSL_CLIENT_AUTH": "required"}),
        json!({"config.yaml": "port: 9443\nenableClientVerification: true\n"}),
    ] {
        reading(data)
            .try_inject(&[])
            .fails_with(&["demands client certificates"]);
    }
    reading(json!({"config.yaml": "# clientCA: /x\nclientAuth: none\n"})).inject(&[]);
    let api = json!({"spec": {"service": {"name": "hook", "namespace": "demo"}}});
    let aggregated = product().with(object(
        "apiregistration.k8s.io/v1",
        "APIService",
        "v1.example.com",
        api,
    ));
    aggregated
        .try_inject(&[])
        .fails_with(&["APIService", "a port of its own"]);
    with("--redis-client-ca=/x").inject(&["--ignore-flag", "--redis-client-ca"]);
}

#[test]
fn manifests_of_the_wrong_shape_get_an_error_and_no_panic() {
    for (pointer, patch) in [
        ("/metadata", json!({"annotations": 7})),
        ("/spec/template/spec", json!({"initContainers": "x"})),
    ] {
        product()
            .edit("Deployment", pointer, patch)
            .try_inject(&[])
            .fails_with(&["not a"]);
    }
    product()
        .container(json!({"lifecycle": []}))
        .try_inject(&[])
        .fails_with(&["not a map"]);
    let annotated = |text| {
        product().edit(
            "Deployment",
            "/metadata",
            json!({"annotations": {"webhook-auth-proxy/injection": text}}),
        )
    };
    cli(&["uninject"], annotated("{").to_string()).fails_with(&["is damaged"]);
    cli(&["uninject"], annotated(r#"{"version": 2}"#).to_string()).fails_with(&["a later release"]);
}

#[test]
fn a_workload_of_another_kind_is_named_by_inject_and_by_doctor() {
    let both = product().with(merged(
        twin("rollout", json!({})),
        json!({"kind": "Rollout"}),
    ));
    assert_risk(&both, &[], "no_sidecar", &["Rollout demo/rollout"]);
    assert_contains(
        &both.inject(&[]).doctor().finding("no_sidecar"),
        &["Rollout demo/rollout"],
    );
}

#[test]
fn it_stops_where_it_could_change_the_wrong_thing() {
    let two_products = product().with(twin("other", json!({"image": "example/other:1"})));
    two_products
        .try_inject(&["--tls-secret", "x"])
        .fails_with(&["--tls-secret would apply to both", "--workload"]);
    two_products
        .inject(&["--tls-secret", "x", "--workload", "other"])
        .inject(&[]);
    let namesake = merged(twin("hook", json!({})), json!({"kind": "DaemonSet"}));
    product()
        .with(namesake)
        .try_inject(&[])
        .fails_with(&["would share a ConfigMap"]);
    product()
        .edit("Deployment", "/metadata", json!({"name": null}))
        .try_inject(&[])
        .fails_with(&["no metadata.name"]);
    let as_sidecar = json!({"initContainers": product().pod_spec()["containers"], "containers": [{"name": "app"}]});
    product()
        .pod(as_sidecar)
        .try_inject(&[])
        .fails_with(&["its init container hook"]);
}

#[test]
fn a_hook_that_is_filled_in_later_and_a_port_with_a_decimal_point() {
    let blank = product().hook(json!({"rules": null, "clientConfig": {"service": {"path": null}}}));
    assert_risk(&blank, &[], "paths_guessed", &["has no path yet"]);
    let decimal =
        product().container(json!({"ports": [{"name": "https", "containerPort": 9443.0}]}));
    assert_eq!(
        decimal.try_inject(&[]).stderr,
        product().try_inject(&[]).stderr
    );
}
