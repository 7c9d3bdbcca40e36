use integration::*;

fn is_failing(proxy: &Proxy, component: &str) -> bool {
    proxy.status()["reloadErrors"][component].is_string()
        && proxy.metric("reload_failing", &[&format!("component=\"{component}\"")]) == 1.0
}

#[test]
fn a_broken_configuration_leaves_the_last_good_one_and_shows_everywhere() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    stage.configure(json!({"mode": "observe", "rutes": []}));
    within(5, "the failure shows", || is_failing(&proxy, "config"));
    assert_eq!(
        proxy.metric(
            "reloads_total",
            &[r#"component="config""#, r#"result="failure""#]
        ),
        1.0
    );
    assert_contains(
        &proxy.process.output_with("Did you mean"),
        &["cannot load", "Did you mean `routes`?"],
    );
    stage.assert_refused(&proxy, &stage.anonymous(), "missing_token");
    assert_eq!(proxy.admin("/readyz").status, 200);

    let next = Ca::new("next").unwrap();
    stage
        .files
        .put_pair("tls", &next.issue(&["hook.demo.svc"]).unwrap());
    within(5, "the certificate reloads all the same", || {
        Client::new(&next.pem())
            .try_connect(proxy.address())
            .is_ok()
    });
    stage.configure(json!({}));
    within(5, "the failure clears", || {
        proxy.status()["reloadErrors"] == json!({})
    });
}

#[test]
fn a_half_written_certificate_leaves_the_last_good_one_and_blocks_nothing_else() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    stage.files.put("tls.crt", &stage.ca.pem()[..300]);
    within(5, "the failure shows", || is_failing(&proxy, "certificate"));
    stage.configure(json!({"routes": [{"path": "/new"}]}));
    within(5, "the new route works", || {
        proxy.verdict(&stage.call_as("/new", "*")) == "ok"
    });
    stage.assert_refused(&proxy, &stage.call(), "no_route");
    assert_eq!(
        stage.issuer.take_requests().len(),
        2,
        "keys carry over a reload"
    );
}

#[test]
fn a_file_caught_in_the_middle_of_a_write_is_not_applied() {
    let stage = Stage::default();
    let path = stage.configure(json!({"routes": null}));
    let fields = serde_json::from_str::<Value>(&std::fs::read_to_string(&path).unwrap()).unwrap();
    let head: String = fields
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| format!("{key}: {value}\n"))
        .collect();
    let (lax, rule) = (
        format!("{head}routes:\n- path: /validate\n"),
        "  subjects: [system:serviceaccount:a:b]\n",
    );
    std::fs::write(&path, format!("{lax}{rule}")).unwrap();
    let proxy = Proxy::start(path.as_ref(), &[], Client::new(&stage.ca.pem())).ready();
    for round in 0..30 {
        std::fs::write(&path, format!("# {round}\n{lax}")).unwrap();
        pause(0.06);
        assert_eq!(proxy.verdict(&stage.call()), "subject_not_allowed");
    }
}

#[test]
fn key_files_and_issuer_cas_reload() {
    let (stage, next) = (Stage::default(), SigningKey::new(Algorithm::ES384).unwrap());
    stage
        .files
        .put("keys.json", json!({"keys": [stage.key.jwk()]}).to_string());
    let (proxy, old) = (
        stage.start(json!({"issuers": [{"issuer": stage.issuer.url, "jwksFile": "keys.json"}]})),
        stage.call(),
    );
    stage.files.put("keys.json", r#"{"keys": ["#);
    within(5, "the failure shows", || {
        proxy.status()["keys"][0]["error"].is_string()
    });
    assert_eq!(proxy.verdict(&old), "ok");
    stage
        .files
        .put("keys.json", json!({"keys": [next.jwk()]}).to_string());
    within(5, "the old key is out", || {
        proxy.verdict(&old) == "unknown_key"
    });
    assert_eq!(proxy.verdict(&stage.call_signed_by(&next)), "ok");

    stage
        .files
        .put("issuer.crt", Ca::new("wrong").unwrap().pem());
    stage.configure(json!({"issuers": [{"issuer": stage.issuer.url, "caFile": "issuer.crt"}]}));
    within(5, "the wrong CA fails", || {
        proxy.status()["keys"][0]["error"].is_string()
    });
    assert_eq!(
        proxy.verdict(&stage.call_signed_by(&next)),
        "ok",
        "the issuer's last keys stay"
    );
    stage.files.put("issuer.crt", stage.ca.pem());
    within(5, "the right CA works", || proxy.verdict(&old) == "ok");
    assert_eq!(proxy.verdict(&stage.call_signed_by(&next)), "unknown_key");
}

#[test]
fn a_file_that_is_broken_already_does_not_hold_up_an_edit_beside_it() {
    let stage = Stage::default();
    let settings = |mode, name| json!({"mode": mode, "clientCertificates": {"caFile": "clients.crt", "names": [name]}});
    stage.files.put("clients.crt", stage.ca.pem());
    let proxy = stage.start(settings("observe", "old"));
    stage.files.put("clients.crt", "broken");
    within(5, "the failure shows", || is_failing(&proxy, "client_ca"));
    stage.configure(settings("enforce", "new"));
    within(5, "it enforces", || {
        proxy.verdict(&stage.anonymous()) == "missing_token"
    });
}

#[test]
fn the_upstreams_ca_may_come_late_and_may_change() {
    let (stage, inner) = (Stage::default(), Ca::new("inner").unwrap());
    let tls = inner
        .issue(&["inner.svc"])
        .unwrap()
        .server_config(None)
        .unwrap();
    let webhook = block_on(Webhook::start("127.0.0.1:0", Some(tls))).unwrap();
    let url = format!("https://127.0.0.1:{}", webhook.server.port);
    let proxy = stage.launch(
        json!({"upstream": {"url": url, "caFile": "inner.crt", "serverName": "inner.svc"}}),
        &[],
    );
    assert_eq!(proxy.verdict(&stage.call()), "upstream_unavailable");
    assert_contains(&proxy.admin("/readyz").body, &["upstream"]);
    stage.files.put("inner.crt", inner.pem());
    within(5, "the CA arrives", || proxy.verdict(&stage.call()) == "ok");
    stage.files.put("inner.crt", stage.ca.pem());
    within(5, "pooled connections go with the old CA", || {
        proxy.verdict(&stage.call()) == "upstream_unavailable"
    });
}

#[test]
fn a_new_configuration_waits_for_the_files_that_it_adds() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"mode": "observe"}));
    stage.configure(
        json!({"clientCertificates": {"caFile": "clients.crt", "names": ["kube-apiserver"]}}),
    );
    within(5, "it says what it waits for", || {
        proxy.status()["reloadErrors"]["config"]
            .to_string()
            .contains("clients.crt")
    });
    assert_eq!(proxy.verdict(&stage.anonymous()), "ok");
    stage.files.put("clients.crt", stage.ca.pem());
    within(5, "it enforces", || {
        proxy.verdict(&stage.anonymous()) == "missing_token"
    });
}

#[test]
fn a_setting_that_needs_a_restart_says_so_and_the_rest_applies() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    stage.configure(json!({"listen": "127.0.0.2:0", "mode": "observe"}));
    within(5, "the mode changes", || {
        proxy.verdict(&stage.anonymous()) == "ok"
    });
    assert_eq!(
        (
            &proxy.status()["restartRequired"],
            proxy.metric("restart_required", &[])
        ),
        (&json!(["listen"]), 1.0)
    );
    assert_eq!(
        proxy.await_logged("this setting takes effect only after a restart")[0]["setting"],
        "listen"
    );
}

#[test]
fn removed_routes_and_issuers_lose_their_metrics() {
    let stage = Stage::default();
    let second = block_on(OidcIssuer::start(&stage.ca, &[], &stage.key)).unwrap();
    let [kept, gone] =
        [&stage.issuer, &second].map(|issuer| json!({"issuer": issuer.url, "caFile": "ca.crt"}));
    let routes =
        |paths: &[&str]| -> Vec<_> { paths.iter().map(|path| json!({"path": path})).collect() };
    let proxy = stage.start(json!({
        "mode": "observe", "issuers": [kept, gone], "routes": routes(&["/validate", "/validate-old", "/a\"b"]),
    }));
    for path in ["/validate", "/validate-old", "/a%22b"] {
        proxy.send(&stage.anonymous().target(path));
    }
    let issuer = format!("\"{}\"", second.url);
    eventually("both have metrics", || {
        proxy.metric("key_fetches_total", &[&issuer]) > 0.0
            && proxy.metric("requests_total", &[]) == 3.0
    });

    stage.configure(
        json!({"mode": "observe", "issuers": [kept], "routes": routes(&["/validate", "/a\"b"])}),
    );
    eventually("their series are gone", || {
        let text = proxy.admin("/metrics").body;
        !text.contains("/validate-old") && !text.contains(&issuer)
    });
    for name in [
        "requests_total",
        "would_refuse_total",
        "request_duration_seconds_count",
    ] {
        assert_eq!(proxy.metric(name, &[]), 2.0, "{name}");
    }
    assert!(proxy.metric("key_fetches_total", &[&stage.issuer.url]) > 0.0);
}

#[test]
fn ten_thousand_routes_load_and_keep_their_history_over_a_reload() {
    let stage = Stage::default();
    let mut routes: Vec<_> = (0..10_000)
        .map(|index| json!({"path": format!("/v{index}")}))
        .collect();
    let proxy = stage.start(json!({"routes": routes}));
    assert_eq!(proxy.verdict(&stage.call_as("/v9999", "*")), "ok");
    routes.reverse();
    stage.configure(json!({"routes": routes}));
    eventually("the new order is in force", || {
        proxy.status()["routes"][0]["route"] == "/v9999"
    });
    assert_eq!(proxy.status()["routes"][0]["accepted"], 1);
}

#[test]
fn sighup_reads_the_files_again_and_ends_nothing() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    let mut connection = proxy.connect();
    assert_eq!(connection.send(&stage.call()).verdict(), "ok");
    proxy.process.hang_up();
    proxy.await_logged("reading the files again, on SIGHUP");
    assert_eq!(connection.send(&stage.call()).verdict(), "ok");
    assert_eq!(proxy.admin("/readyz").status, 200);
}
