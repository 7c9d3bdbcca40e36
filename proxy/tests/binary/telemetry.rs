use integration::*;

use crate::table;

#[test]
fn a_refusal_is_logged_with_who_and_expected_beside_received() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"log": {"level": "debug"}}));
    let claims = stage.claims("/validate", "batch");
    proxy.send(&stage.anonymous().token(&stage.key.sign(&claims).unwrap()));
    let line = &proxy.await_logged("call refused")[0];
    let uid = &review("", "")["request"]["uid"];
    assert_eq!(
        [&line["reason"], &line["expected"], &line["received"]],
        ["group_not_attested", "batch", "resource in apps"]
    );
    assert_eq!(
        [&line["subject"], &line["token_id"], &line["uid"]],
        [&json!(SUBJECT), &claims["jti"], uid]
    );
    proxy.send(&stage.call());
    assert_eq!(&proxy.await_logged("call forwarded")[0]["uid"], uid);
}

#[test]
fn no_level_logs_a_token_or_an_object() {
    let stage = Stage::default();
    let mut proxy = stage.start(merged(
        table::settings(&stage),
        json!({"log": {"level": "trace"}, "shutdown": {"delay": "0s"}}),
    ));
    let secret = |patch| merged(review("apps", "Deployment"), patch).to_string();
    let with_secrets = [
        json!({"request": {"object": "hunter2"}}),
        json!({"request": "hunter2"}),
        json!({"request": {"object": {"data": "hunter2", "hunter2": 1}}}),
        json!({"request": {"object": {"kind": ["hunter2"]}}}),
    ];
    let mut calls = with_secrets
        .map(|patch| stage.call_as("/validate", "apps").body(secret(patch)))
        .to_vec();
    calls.extend(table::cases(&stage).into_iter().map(|case| case.call));
    calls.iter().for_each(|call| drop(proxy.send(call)));

    let admin = proxy.admin("/status").body + &proxy.admin("/metrics").body;
    // Only after the exit is the log sure to be whole.
    proxy.process.terminate();
    assert_eq!(proxy.process.exit_code(), Some(0));
    let shown = proxy.process.output() + &admin;
    assert_contains(&shown, &["call forwarded", "a value of the wrong type"]);
    let tokens = calls
        .iter()
        .flat_map(|call| &call.headers)
        .filter(|(name, _)| name == "Authorization");
    for part in tokens
        .flat_map(|(_, value)| value.split('.'))
        .filter(|part| part.len() > 20)
        .chain(["hunter2", "deployer"])
    {
        assert!(!shown.contains(part), "{part} was shown");
    }
}

#[test]
fn a_callers_text_cannot_forge_or_flood_text_logs() {
    let stage = Stage::default();
    let (port, issuer) = (
        free_port(),
        format!("x\n\u{1b}[31mFORGED {}", "y".repeat(20_000)),
    );
    let config =
        stage.configure(json!({"listen": format!("127.0.0.1:{port}"), "log": {"format": "text"}}));
    let process = Daemon::start(
        std::process::Command::new(sidecar_binary()).args(["serve", "--config", &config]),
    )
    .listening_on(port);
    let mut connection = Client::new(&stage.ca.pem())
        .try_connect(([127, 0, 0, 1], port).into())
        .unwrap();
    assert_eq!(
        connection
            .send(
                &stage
                    .anonymous()
                    .token(&stage.token(json!({"iss": issuer})))
            )
            .verdict(),
        "unknown_issuer"
    );
    let output = process.output_with("FORGED");
    let line = output.lines().find(|line| line.contains("FORGED")).unwrap();
    assert!(
        line.contains("call refused") && line.len() < 1500 && !output.contains('\u{1b}'),
        "{line}"
    );
}

#[test]
fn a_flood_of_refusals_is_counted_in_full_and_drowns_no_other_line() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    let mut connection = proxy.connect();
    for n in 0..300 {
        connection.send(&stage.anonymous());
        connection.send(&stage.anonymous().target(&format!("/invented-{n}")));
    }
    connection.send(&stage.call_as("/validate", "batch"));
    proxy.process.output_with("group_not_attested");
    let lines = proxy.logged("call refused");
    assert!(lines.len() < 100, "{} lines", lines.len());
    assert_eq!(lines.last().unwrap()["reason"], "group_not_attested");
    assert_eq!(
        proxy.metric(
            "requests_total",
            &[r#"route="/validate",outcome="refused",reason="missing_token""#]
        ),
        300.0
    );
    assert_eq!(
        proxy.metric(
            "requests_total",
            &[r#"route="none",outcome="refused",reason="no_route""#]
        ),
        300.0
    );
    assert!(!proxy.admin("/metrics").body.contains("invented"));
}

#[test]
fn status_and_metrics_tell_what_each_route_has_seen() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    proxy.send(&stage.call());
    assert_eq!(proxy.status()["routes"][0]["lastWouldRefuse"], Value::Null);
    proxy.send(&stage.call_as("/validate", "batch"));
    let status = proxy.status();
    let (route, refused) = (&status["routes"][0], &status["routes"][0]["wouldRefuse"][0]);
    assert_eq!(
        [&status["mode"], &route["route"], &route["accepted"]],
        [&json!("enforce"), &json!("/validate"), &json!(1)]
    );
    assert_eq!(
        [&refused["reason"], &refused["subject"], &refused["peer"]],
        ["group_not_attested", SUBJECT, "127.0.0.1"]
    );
    assert!(
        route["lastWouldRefuse"].is_string() && route["lastWouldRefuse"] == refused["lastSeen"]
    );

    assert_eq!(
        proxy.metric("requests_total", &[r#"outcome="verified",reason="none""#]),
        1.0
    );
    assert_eq!(
        proxy.metric("request_duration_seconds_count", &[r#"route="/validate""#]),
        2.0
    );
    let year_4096 = rcgen::date_time_ymd(4096, 1, 1).unix_timestamp() as f64;
    assert_eq!(
        proxy.metric("certificate_expiry_timestamp_seconds", &[]),
        year_4096
    );
    assert_eq!(
        [
            proxy.metric("ready", &[]),
            proxy.metric("info", &[r#"mode="enforce""#])
        ],
        [1.0, 1.0]
    );
}

#[test]
fn it_says_whether_the_webhook_listens_beyond_loopback() {
    let stage = Stage::default();
    let exposed =
        ["0.0.0.0:0", "[::]:0"].map(|address| block_on(Webhook::start(address, None)).unwrap());
    for (port, guard, expected) in [
        (stage.webhook.server.port, None, "closed"),
        (exposed[0].server.port, None, "open"),
        (exposed[1].server.port, None, "open"),
        (exposed[0].server.port, Some("redirect"), "guarded"),
        (free_port(), None, "unknown"),
    ] {
        let proxy = stage.start(
            json!({"upstream": {"url": format!("http://127.0.0.1:{port}"), "guardedBy": guard}}),
        );
        assert_eq!(proxy.status()["bypass"], expected);
        assert_eq!(
            [
                proxy.metric("bypass", &[expected]),
                proxy.metric("bypass", &[])
            ],
            [1.0, 1.0]
        );
    }
}
