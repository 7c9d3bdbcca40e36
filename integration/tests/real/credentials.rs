//! Who gets in, as the real API server presents it and kubectl reports it.

use integration::*;

use crate::site::Site;

#[test]
fn an_ordinary_token_with_the_right_audience_is_refused() {
    let mut site = Site::new();
    site.start_cluster();
    let token = site.cluster.ordinary_token(&format!(
        "hook -n demo --audience https://{}/validate",
        site.host()
    ));
    let user =
        json!({site.host(): {"tokenFile": site.cluster.files.put("ordinary.token", &token)}});
    site.cluster.present_credentials(user, json!({}));
    site.cluster.start(&[]);
    let proxy = site.launch_proxy(json!({})).ready();
    site.register("Validating", "/validate", json!({}));
    site.cluster
        .eventually_says("webhook-auth-proxy: not_attested")
        .fails_with(&["failed calling webhook"]);
    assert_eq!(
        proxy.await_logged("call refused")[0]["subject"],
        "system:serviceaccount:demo:hook"
    );
    assert!(site.stage.webhook.take_requests().is_empty());
}

/// This server's version cannot answer the TokenRequest itself, but it does judge the two rights that an issuer checks.
#[test]
fn the_rights_that_explain_prints_let_the_account_attest_and_request_its_own_token() {
    let mut site = Site::new();
    site.start_cluster();
    let (cluster, account) = (&site.cluster, "system:serviceaccount:demo:hook");
    let token = site
        .stage
        .token(json!({"sub": account, "kubernetes.io": {"attestations": null}}));
    site.stage.files.put("ca.crt", site.stage.ca.pem());
    let config = site.stage.configure(json!({}));
    let token_file = site.stage.files.put("ordinary.token", token);
    let shown = cli(
        &[
            "explain",
            "--config",
            &config,
            "--path",
            "/validate",
            "--token-file",
            &token_file,
        ],
        "",
    )
    .stdout;
    let rights = &shown[shown.find("apiVersion: rbac").unwrap()..shown.find("Then send").unwrap()];

    let may_request = |name: &str| {
        cluster
            .kubectl(&format!("create token {name} -n demo --as {account}"), "")
            .code
            == 0
    };
    let may_attest = |group: &str| {
        let attributes = json!({"verb": "attest", "group": "authentication.k8s.io", "resource": "admissionReviewAPIGroups", "name": group});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {"user": account, "resourceAttributes": attributes}});
        cluster
            .kubectl(
                "create -f - -o jsonpath={.status.allowed}",
                review.to_string(),
            )
            .succeeds()
            == "true"
    };
    cluster.must("create serviceaccount other -n demo");
    assert!(!may_request("hook") && !may_attest("apps"));
    cluster.apply(rights.replace("GROUP", "apps"));
    eventually("the rights apply", || {
        may_request("hook") && may_attest("apps")
    });
    assert!(!may_request("other") && !may_attest("batch"));
}

#[test]
fn a_stock_server_passes_observe_and_only_deny_stops_it_under_ignore() {
    let mut site = Site::new();
    site.start_cluster();
    let (cluster, proxy) = (
        &site.cluster,
        site.launch_proxy(json!({"mode": "observe"})).ready(),
    );
    site.register("Validating", "/validate", json!({}));
    eventually("the hook is called", || {
        cluster.try_write("probe").code == 0 && !site.stage.webhook.take_requests().is_empty()
    });
    assert_eq!(
        proxy.status()["routes"][0]["wouldRefuse"][0]["reason"],
        "missing_token"
    );

    site.stage
        .configure(site.settings(json!({"mode": "enforce"})));
    cluster
        .eventually_says("webhook-auth-proxy: missing_token: a caller must present")
        .fails_with(&["failed calling webhook"]);
    site.stage.webhook.take_requests();
    site.register(
        "Validating",
        "/validate",
        json!({"failurePolicy": "Ignore"}),
    );
    eventually("the write is admitted unreviewed", || {
        cluster.try_write("probe").code == 0
    });

    site.stage
        .configure(site.settings(json!({"routes": [{"path": "/validate", "onRefusal": "deny"}]})));
    cluster.eventually_says("denied the request: webhook-auth-proxy: missing_token");
    cluster
        .kubectl("create configmap blocked", "")
        .fails_with(&["denied the request"]);
    cluster
        .kubectl("get configmap blocked", "")
        .fails_with(&["NotFound"]);
    assert!(site.stage.webhook.take_requests().is_empty());
}

#[test]
fn the_client_certificate_recipe_protects_a_stock_server() {
    let mut site = Site::new();
    let files = Volume::default();
    run(
        &mut manual::shell(&manual::client_certificate_script(), &files),
        "",
    )
    .succeeds();
    let user = json!({site.host(): {"client-certificate": files.arg("client.crt"), "client-key": files.arg("client.key")}});
    site.cluster.present_credentials(user.clone(), user);
    site.start_cluster();
    site.stage
        .files
        .put("callers.crt", std::fs::read(files.path("ca.crt")).unwrap());
    let (_webhook, upstream) = site.go_webhook();
    let clients =
        json!({"clientCertificates": {"caFile": "callers.crt", "names": ["kube-apiserver"]}});
    let proxy = site.launch_proxy(merged(upstream, clients)).ready();
    site.assert_validates_and_mutates(
        ["/validate", "/mutate"],
        "from verified kube-apiserver by certificate",
        "",
    );
    assert_eq!(proxy.verdict(&site.stage.anonymous()), "missing_token");
}

#[test]
fn the_cluster_rotates_its_key_and_the_proxy_follows() {
    let mut site = Site::new();
    site.present_tokens("*", ["/validate", "/mutate"]);
    site.start_cluster();
    let (_webhook, upstream) = site.go_webhook();
    let proxy = site.launch_proxy(upstream.clone()).ready();
    site.register("Validating", "/validate", json!({}));
    site.cluster.eventually_says("from verified").succeeds();
    let audience = format!("https://{}/validate", site.host());
    let old = site.stage.anonymous().token(&site.cluster.attested_token(
        &audience,
        "*",
        "validating/demo",
    ));

    site.cluster
        .keys
        .push(SigningKey::new(Algorithm::ES512).unwrap());
    site.present_tokens("*", ["/validate", "/mutate"]);
    site.cluster.start(&[]);
    assert_contains(
        &site.cluster.must("create configmap first-after-rotation"),
        &["from verified"],
    );
    assert_eq!(
        (
            proxy.verdict(&old).as_str(),
            proxy.metric("requests_total", &["refused"])
        ),
        ("ok", 0.0)
    );

    site.stage
        .files
        .put("token", site.cluster.ordinary_token("hook -n demo"));
    site.cluster.keys.remove(0);
    site.cluster.start(&[]);
    site.stage.configure(site.settings(merged(
        upstream,
        json!({"limits": {"keyRefreshInterval": "1s"}}),
    )));
    eventually("the old key is withdrawn", || {
        proxy.verdict(&old) == "unknown_key"
    });
    assert_contains(
        &site.cluster.must("create configmap last"),
        &["from verified"],
    );
}
