//! kubectl -> kube-apiserver -> an aggregated API server -> the proxy -> a webhook.
//!
//! The aggregated server's own admission plugins make the call. Its tokens come from [`Cluster::attested_token`].

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::Command,
    thread,
};

use integration::*;

use crate::{
    manifests::{AGGREGATOR, WITH_POLICIES},
    site::Site,
};

const GROUP: &str = "aggregated.example.com";

/// It presents what [`Cluster::present_credentials`] was last given.
fn start_aggregated_server(cluster: &Cluster, env: &[(&str, String)]) -> Daemon {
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
    let server =
        Daemon::start(Command::new("aggregated").args(flags).envs(env.to_vec())).listening_on(port);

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

fn for_gadgets() -> Value {
    json!({"rules": [{"apiGroups": [GROUP], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["gadgets"]}]})
}

fn create_gadget(cluster: &Cluster, name: &str) -> Ran {
    let gadget =
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Gadget", "metadata": {"name": name}});
    cluster.kubectl(
        &format!("create --raw /apis/{GROUP}/v1/gadgets -f -"),
        gadget.to_string(),
    )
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
    let _server = start_aggregated_server(cluster, &[]);

    let register = |kind: &str, path: &str| {
        let client =
            json!({"url": format!("https://{host}{path}"), "caBundle": base64(&stage.ca.pem())});
        cluster.apply(configuration(kind, "demo", client, for_gadgets()));
    };
    let create = |name: &str| create_gadget(cluster, name);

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

/// Stands in for the cluster's DNS and the Service `kubernetes`: an HTTP proxy whose every tunnel ends at the API server.
fn tunnel_to(port: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let relay = move |mut client: TcpStream| -> io::Result<()> {
        let mut head = BufReader::new(&client).lines().map_while(Result::ok);
        head.find(String::is_empty);
        let mut server = TcpStream::connect(("127.0.0.1", port))?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        io::copy(&mut client, &mut server)?;
        server.shutdown(Shutdown::Both)
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || relay(client));
        }
    });
    url
}

/// The product, with a hook for Gadgets, beside the manifests of the server that has them.
fn product_and_aggregated_server(port: u16) -> Manifests {
    let (metadata, labels) = (
        json!({"name": "aggregated", "namespace": "demo"}),
        json!({"app": "aggregated"}),
    );
    let pod = json!({"serviceAccountName": "aggregated", "containers": [{"name": "main", "image": "example/aggregated:1"}]});
    let deployment = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let api_service = json!({"group": GROUP, "version": "v1", "service": metadata});
    Manifests::product("demo")
        .pod(json!({"serviceAccountName": "hook"}))
        .edit("Service", "/spec/ports/0", json!({"port": port}))
        .hook(json!({"clientConfig": {"service": {"port": port}}}))
        .hook(for_gadgets())
        .with(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment}))
        .with(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": labels, "ports": [{"port": 443}]}}))
        .with(json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": format!("v1.{GROUP}")}, "spec": api_service}))
}

/// What `inject` adds for that server is applied piece by piece, and the call fails until the last.
///
/// The server is not in a pod. So it gets its account's token from a kubeconfig, and the cluster's CA as the system's,
/// which a `caBundle` displaces just as it does the mounted one. The test plays the CA injector.
#[test]
fn an_aggregated_server_can_call_a_moved_hook_only_with_all_that_inject_adds_for_it() {
    const USER: &str = "system:serviceaccount:demo:aggregated";
    let mut site = Site::new();
    let names = ["127.0.0.1", "kubernetes.default.svc"];
    site.cluster
        .files
        .put_pair("server", &site.cluster.ca.issue(&names).unwrap());
    site.start_cluster_with(&WITH_POLICIES);
    let Site { cluster, stage, .. } = &site;
    cluster.must("create serviceaccount aggregated -n demo");
    let token = cluster.ordinary_token("aggregated -n demo");
    cluster.present_credentials(
        json!({"kubernetes.default.svc:443": {"token": token}}),
        json!({}),
    );
    let env = [
        ("HTTPS_PROXY", tunnel_to(cluster.port)),
        ("NO_PROXY", "localhost".into()),
        ("SSL_CERT_FILE", cluster.files.arg("ca.crt")),
    ];
    let _server = start_aggregated_server(cluster, &env);

    let injected = product_and_aggregated_server(site.port)
        .inject(&[&AGGREGATOR[..], &["--mode", "enforce"]].concat());
    let apply = |is_wanted: &dyn Fn(&str, &str) -> bool| {
        let objects = injected.0.iter().filter(|object| {
            is_wanted(
                object["kind"].as_str().unwrap(),
                object["metadata"]["name"].as_str().unwrap(),
            )
        });
        cluster.apply(Manifests(objects.cloned().collect()));
    };
    let write_bundle = |pem: &str| {
        let patch = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": base64(pem)}]);
        cluster.must(&format!(
            "patch validatingwebhookconfiguration demo --type json -p {patch}"
        ));
        cluster.get("validatingwebhookconfiguration demo")["webhooks"][0]["clientConfig"]["caBundle"].take()
    };
    let fails_as = |reason: &str| {
        let mut last = String::new();
        eventually(reason, || {
            let said = create_gadget(cluster, "g").stderr;
            if said != last {
                eprintln!("{said}");
            }
            last = said;
            last.contains("failed calling webhook") && last.contains(reason)
        });
    };
    let aggregator = injected.config()["aggregator"].take();
    let launch = |aggregator: Value| site.launch_proxy(json!({"aggregator": aggregator})).ready();

    apply(&|kind, name| kind.contains("Role") && !name.ends_with(":callers"));
    let proxy = launch(merged(aggregator.clone(), json!({"callers": null})));
    apply(&|kind, name| {
        kind == "ValidatingWebhookConfiguration"
            || kind == "APIService" && name.ends_with(AGGREGATOR_GROUP)
    });
    write_bundle(&stage.ca.pem());
    fails_as("certificate signed by unknown authority");

    apply(&|kind, _| kind.starts_with("MutatingAdmissionPolicy"));
    eventually("the policy takes the bundle off", || {
        write_bundle(&stage.ca.pem()).is_null()
    });
    fails_as("cannot create resource");

    apply(&|_, name| name.ends_with(":callers"));
    fails_as("subject_not_allowed");

    drop(proxy);
    let _proxy = launch(aggregator);
    eventually("the call passes", || create_gadget(cluster, "g").code == 0);
    assert_eq!(stage.seen().headers()["x-webhook-auth-subject"], USER);

    let renewed = stage.ca.pem() + &Ca::new("the next CA").unwrap().pem();
    assert_eq!(write_bundle(&renewed), Value::Null);
    eventually(
        "the APIService gets the bundle that the policy has kept",
        || {
            cluster.get(&format!("apiservice v1.{AGGREGATOR_GROUP}"))["spec"]["caBundle"]
                == base64(&renewed)
        },
    );
    eventually("the call still passes", || {
        create_gadget(cluster, "g").code == 0
    });
}
