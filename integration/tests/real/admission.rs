//! Rightful calls of every shape pass, to webhooks in three languages.

use std::process::Command;

use integration::*;

use crate::site::Site;

const PATHS: [&str; 2] = ["/validate", "/mutate"];

fn started(group: &str, paths: [&str; 2]) -> Site {
    let mut site = Site::new();
    site.present_tokens(group, paths);
    site.start_cluster();
    site
}

fn rules(groups: &[&str], resources: &[&str]) -> Value {
    json!({"rules": [{"apiGroups": groups, "apiVersions": ["*"], "operations": ["*"], "resources": resources}]})
}

#[test]
fn controller_runtime_sees_every_operation_with_the_callers_identity() {
    let site = started("*", PATHS);
    let (cluster, (_webhook, upstream)) = (&site.cluster, site.go_webhook());
    let proxy = site.launch_proxy(upstream).ready();
    let identity = format!("from verified {SUBJECT} by token, authorization=\"\"");
    site.assert_validates_and_mutates(PATHS, &identity, "mutating/demo");

    site.register("Validating", "/validate", rules(&["", "apps"], &["*/*"]));
    eventually("the wider rules apply", || {
        cluster
            .must("create serviceaccount x --dry-run=server")
            .contains("go saw")
    });
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "p"}})
            .to_string();
    for (command, stdin, expected) in [
        ("create deployment web --image web", "", "CREATE Deployment"),
        ("label deployment web a=b", "", "UPDATE Deployment"),
        ("scale deployment web --replicas 3", "", "UPDATE Scale"),
        ("delete deployment web", "", "DELETE Deployment"),
        ("create serviceaccount default", "", "CREATE ServiceAccount"),
        ("create token default", "", "CREATE TokenRequest"),
        ("run p --image p", "", "CREATE Pod"),
        // There is no node, so this fails, but only after admission.
        ("exec p -- true", "", "does not have a host assigned"),
        (
            "create --raw /api/v1/namespaces/default/pods/p/eviction -f -",
            &eviction,
            "CREATE Eviction",
        ),
    ] {
        let before = proxy.metric("requests_total", &["verified"]);
        assert_contains(&cluster.kubectl(command, stdin).stderr, &[expected]);
        assert!(
            proxy.metric("requests_total", &["verified"]) > before,
            "{command}"
        );
    }
    assert_eq!(
        proxy.metric("requests_total", &[]),
        proxy.metric("requests_total", &["verified"])
    );
}

#[test]
fn a_legal_configmap_update_of_twelve_megabytes_passes() {
    let site = started("*", PATHS);
    // controller-runtime stops reading at 7 MB, so this goes to a webhook with no limit of its own.
    let proxy = site.launch_proxy(json!({})).ready();
    site.register("Validating", "/validate", json!({"timeoutSeconds": 30}));
    eventually("the hook is called", || {
        site.cluster.try_write("probe").code == 0 && !site.stage.webhook.take_requests().is_empty()
    });
    for (verb, letter) in [("create", "<"), ("replace", ">")] {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "big"}, "data": {"a": letter.repeat(1_040_000)}});
        let path = if verb == "create" { "" } else { "/big" };
        site.cluster
            .kubectl(
                &format!("{verb} --raw /api/v1/namespaces/default/configmaps{path} -f -"),
                map.to_string(),
            )
            .succeeds();
    }
    let sizes: Vec<_> = site
        .stage
        .webhook
        .take_requests()
        .iter()
        .map(|request| request.body().len() / 1_000_000)
        .collect();
    assert_eq!(sizes, [6, 12]);
    assert_eq!(proxy.metric("requests_total", &["refused"]), 0.0);
}

#[test]
fn a_named_group_covers_its_own_resources_and_their_scale_and_no_more() {
    let site = started("apps", PATHS);
    let (cluster, (_webhook, upstream)) = (&site.cluster, site.go_webhook());
    let _proxy = site.launch_proxy(upstream).ready();
    site.register(
        "Validating",
        "/validate",
        rules(
            &["", "apps"],
            &["configmaps", "deployments", "deployments/scale"],
        ),
    );
    cluster
        .eventually_says("webhook-auth-proxy: group_not_attested")
        .fails_with(&["failed calling webhook"]);
    for command in [
        "create deployment web --image web",
        "label deployment web a=b",
        "scale deployment web --replicas 3",
        "delete deployment web",
    ] {
        assert_contains(&cluster.must(command), &["from verified"]);
    }
}

#[test]
fn opa_on_a_unix_socket_gets_v1_and_v1beta1_and_its_api_stays_closed() {
    let paths = ["/", "/v0/data/system/mutate"];
    let site = started("*", paths);
    let address = format!("unix://{}", site.stage.files.arg("opa.sock"));
    let mut opa = Command::new("opa");
    let _opa = Daemon::start(
        opa.args([
            "run",
            "--server",
            "--skip-version-check",
            "--addr",
            &address,
        ])
        .arg(repository("integration/opa")),
    );
    let proxy = site
        .launch_proxy(
            json!({"upstream": {"url": address}, "routes": [{"path": paths[0]}, {"path": paths[1]}]}),
        )
        .ready();
    site.assert_validates_and_mutates(paths, "opa saw admission.k8s.io/v1\n", "opa");
    site.register(
        "Validating",
        "/",
        json!({"admissionReviewVersions": ["v1beta1"]}),
    );
    site.cluster
        .eventually_says("opa saw admission.k8s.io/v1beta1")
        .succeeds();

    let token = site.cluster.attested_token(
        &format!("https://{}/v1/policies", site.host()),
        "*",
        "validating/demo",
    );
    assert_eq!(
        proxy.verdict(&Call::new("GET", "/v1/policies").token(&token)),
        "no_route"
    );
}

#[test]
fn kopf_gets_the_identity_and_never_the_token() {
    let site = started("*", PATHS);
    let (files, port) = (&site.stage.files, free_port());
    let mut kopf = Command::new("kopf");
    kopf.args(["run", "--standalone", "--all-namespaces"])
        .arg(repository("integration/python/webhook.py"));
    kopf.envs([
        ("KUBECONFIG", site.cluster.kubeconfig()),
        ("PORT", port.to_string()),
    ]);
    let _kopf = Daemon::start(kopf.envs([
        ("CERT_FILE", files.arg("tls.crt")),
        ("KEY_FILE", files.arg("tls.key")),
    ]))
    .listening_on(port);
    let _proxy = site
        .launch_proxy(
            json!({"upstream": {"url": format!("https://127.0.0.1:{port}"), "pinnedCertFile": "tls.crt"}}),
        )
        .ready();
    site.assert_validates_and_mutates(
        PATHS,
        &format!("kopf saw {SUBJECT}, authorization=\"\""),
        "mutating/demo",
    );
}

#[test]
fn a_crd_converts_through_the_proxy_in_enforce() {
    let site = started("*", PATHS);
    let (_webhook, upstream) = site.go_webhook();
    let proxy = site
        .launch_proxy(merged(
            upstream,
            json!({"routes": [{"path": "/convert", "type": "conversion"}]}),
        ))
        .ready();
    site.cluster
        .apply(widget_definition(site.client_config("/convert")));
    site.cluster.assert_widgets_convert();
    assert!(proxy.metric("requests_total", &["exempt"]) >= 2.0);
    assert_eq!(proxy.metric("requests_total", &["refused"]), 0.0);
}

#[test]
fn the_api_server_repeats_a_call_that_never_reached_the_webhook() {
    let site = started("*", PATHS);
    let address = format!("127.0.0.1:{}", free_port());
    let proxy = site
        .launch_proxy(json!({"upstream": {"url": format!("http://{address}")}}))
        .ready();
    let webhook = block_on(Webhook::start(&address, None)).unwrap();
    site.register("Validating", "/validate", json!({"timeoutSeconds": 30}));
    eventually("the hook is called", || {
        site.cluster.try_write("probe").code == 0 && !webhook.take_requests().is_empty()
    });
    drop(webhook);
    eventually("the webhook is gone", || {
        std::net::TcpStream::connect(&address).is_err()
    });
    std::thread::scope(|scope| {
        let write = scope.spawn(|| site.cluster.try_write("patient"));
        eventually("the first try fails", || {
            proxy.metric("requests_total", &["upstream_unavailable"]) > 0.0
        });
        let webhook = block_on(Webhook::start(&address, None)).unwrap();
        write.join().unwrap().succeeds();
        assert_eq!(webhook.take_requests().len(), 1);
    });
}

#[test]
fn a_write_under_a_fail_open_hook_does_not_wait_for_a_webhook_that_is_down() {
    let site = started("*", PATHS);
    let ignore = json!({"failurePolicy": "Ignore"});
    let injected = Manifests::product("demo").hook(ignore.clone()).inject(&[]);
    let down = format!("http://127.0.0.1:{}", free_port());
    let settings = json!({"routes": injected.config()["routes"], "upstream": {"url": down}});
    let proxy = site.launch_proxy(settings).ready();
    site.register("Validating", "/validate", ignore);
    let tries = || proxy.metric("requests_total", &["failed", "upstream_unavailable"]);
    eventually("the hook applies", || {
        site.cluster.try_write("probe").succeeds();
        tries() > 0.0
    });

    let (before, start) = (tries(), std::time::Instant::now());
    site.cluster.must("create configmap admitted");
    println!("the write took {:?}", start.elapsed());
    assert_eq!(
        tries() - before,
        11.0,
        "one call and client-go's ten retries"
    );

    let audience = format!("https://{}/validate", site.host());
    let token = site
        .cluster
        .attested_token(&audience, "*", "validating/demo");
    let answer = proxy.send(&site.stage.anonymous().token(&token));
    assert_eq!(
        (answer.status, answer.header("retry-after")),
        (502, Some("0"))
    );
}
