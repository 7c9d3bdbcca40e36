//! kubectl -> kube-apiserver -> an aggregated API server -> the proxy -> a webhook.
//!
//! The aggregated server's own admission plugins make the call. Its tokens come from [`Cluster::attested_token`].

use std::process::Command;

use integration::*;

use crate::site::Site;

const GROUP: &str = "aggregated.example.com";

/// It presents what [`Cluster::present_credentials`] was last given.
fn start_aggregated_server(cluster: &Cluster) -> Daemon {
    let (files, port) = (&cluster.files, free_port());
    files.put_pair(
        "aggregated",
        &cluster.ca.issue(&["aggregated.demo.svc"]).unwrap(),
    );
    let flags = [
        ("bind-address", "127.0.0.1".into()),
        ("secure-port", port.to_string()),
        ("tls-cert-file", files.arg("aggregated.crt")),
        ("tls-private-key-file", files.arg("aggregated.key")),
        ("kubeconfig", cluster.kubeconfig()),
        ("authentication-kubeconfig", cluster.kubeconfig()),
        ("authorization-kubeconfig", cluster.kubeconfig()),
        ("admission-control-config-file", files.arg("admission.yaml")),
        // It would wait for an API that the cluster's version does not serve.
        (
            "disable-admission-plugins",
            "MutatingAdmissionPolicy".into(),
        ),
    ];
    let flags = flags.map(|(name, value)| format!("--{name}={value}"));
    let server = Daemon::start(Command::new("aggregated").args(flags)).listening_on(port);

    cluster.must("create service externalname aggregated -n demo --external-name localhost");
    cluster.apply(json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": format!("v1.{GROUP}")},
        "spec": {
            "group": GROUP, "version": "v1", "groupPriorityMinimum": 1000, "versionPriority": 1,
            "service": {"namespace": "demo", "name": "aggregated", "port": port},
            "caBundle": base64(&cluster.ca.pem()),
        },
    }));
    server
}

#[test]
fn an_aggregated_server_passes_with_its_own_groups_token_and_not_with_anothers() {
    let mut site = Site::new();
    site.start_cluster();
    let Site { cluster, stage, .. } = &site;

    // It finds a Service through the cluster's DNS, which is not here, so the hooks have a `url`.
    let host = format!("127.0.0.1:{}", free_port());
    stage
        .files
        .put_pair("tls", &stage.ca.issue(&["127.0.0.1"]).unwrap());
    let (_webhook, upstream) = site.go_webhook();
    let own = json!({"listen": host, "origins": [format!("https://{host}")]});
    let proxy = site.launch_proxy(merged(upstream, own)).ready();

    let user = |kind: &str, path: &str, group: &str| {
        let token = cluster.attested_token(
            &format!("https://{host}{path}"),
            group,
            &format!("{kind}/demo"),
        );
        json!({&host: {"tokenFile": cluster.files.put(&format!("{kind}.token"), token)}})
    };
    cluster.present_credentials(
        user("validating", "/validate", GROUP),
        user("mutating", "/mutate", "other.example.com"),
    );
    let _server = start_aggregated_server(cluster);

    let register = |kind: &str, path: &str| {
        let client =
            json!({"url": format!("https://{host}{path}"), "caBundle": base64(&stage.ca.pem())});
        let rule = json!({"apiGroups": [GROUP], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["gadgets"]});
        cluster.apply(configuration(
            kind,
            "demo",
            client,
            json!({"rules": [rule]}),
        ));
    };
    let create = |name: &str| {
        let gadget = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Gadget", "metadata": {"name": name}});
        cluster.kubectl(
            &format!("create --raw /apis/{GROUP}/v1/gadgets -f -"),
            gadget.to_string(),
        )
    };

    register("Validating", "/validate");
    let verified = format!("go saw CREATE Gadget from verified {SUBJECT} by token");
    eventually("the webhook sees a Gadget", || {
        create("g").stderr.contains(&verified)
    });
    create("g").succeeds();
    create("forbidden").fails_with(&["that name is forbidden"]);
    assert_eq!(proxy.metric("requests_total", &["refused"]), 0.0);

    register("Mutating", "/mutate");
    eventually("the second hook is called", || create("g").code != 0);
    create("g").fails_with(&["failed calling webhook", "group_not_attested"]);
}
