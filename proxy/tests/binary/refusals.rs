use integration::*;

use crate::table;

#[test]
fn each_case_gets_its_exact_verdict_and_the_webhook_sees_no_refused_call() {
    let stage = Stage::default();
    let proxy = stage.start(table::settings(&stage));
    let mut connection = proxy.connect();
    for table::Case {
        name,
        call,
        verdict,
    } in table::cases(&stage)
    {
        let answer = connection.send(&call);
        assert_eq!(answer.verdict(), verdict, "{name}");
        assert_eq!(
            stage.webhook.take_requests().len(),
            usize::from(verdict == "ok"),
            "{name}"
        );
        if answer.header("connection") == Some("close") {
            connection = proxy.connect();
        }
        assert_eq!(
            connection.send(&stage.call()).verdict(),
            "ok",
            "the call after {name}"
        );
        stage.seen();
    }
}

#[test]
fn reasons_have_their_documented_statuses() {
    let expected = [
        (400, "malformed_review bad_path"),
        (
            401,
            "missing_token malformed_token unknown_issuer unknown_key bad_signature expired not_yet_valid",
        ),
        (401, "wrong_audience not_attested wrong_binding"),
        (
            403,
            "subject_not_allowed configuration_not_allowed issuer_not_allowed group_not_attested kind_mismatch",
        ),
        (404, "no_route"),
        (405, "method_not_allowed"),
        (413, "body_too_large"),
        (503, "keys_unavailable"),
    ];
    let stage = Stage::default();
    let (proxy, cases) = (stage.start(table::settings(&stage)), table::cases(&stage));
    for (status, reason) in expected
        .iter()
        .flat_map(|(status, reasons)| reasons.split(' ').map(|reason| (*status, reason)))
    {
        let answer = proxy.send(
            &cases
                .iter()
                .find(|case| case.verdict == reason)
                .expect(reason)
                .call,
        );
        let body = answer.json();
        assert_eq!(
            (answer.status, &body["code"]),
            (status, &json!(status)),
            "{reason}"
        );
        assert_eq!(
            [&body["apiVersion"], &body["kind"], &body["status"]],
            ["v1", "Status", "Failure"]
        );
        assert_contains(
            body["message"].as_str().unwrap(),
            &["webhook-auth-proxy", reason],
        );
        assert!(
            !answer.body.contains("demo") && !answer.body.contains("example"),
            "a setting leaks: {}",
            answer.body
        );
    }
}

#[test]
fn headers_that_could_be_read_two_ways_are_refused() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    let token = stage.token(json!({}));
    stage.assert_refused(&proxy, &stage.call().token(&token), "malformed_token");
    stage.assert_refused(
        &proxy,
        &stage.anonymous().header("Authorization", "Basic YTpi"),
        "malformed_token",
    );
    for content_type in ["application/yaml", "application/json; charset=utf-7"] {
        stage.assert_refused(
            &proxy,
            &stage.call().header("Content-Type", content_type),
            "malformed_review",
        );
    }
    assert_eq!(
        proxy.verdict(
            &stage
                .anonymous()
                .header("authorization", &format!("bearer {token}"))
        ),
        "ok"
    );
    assert_eq!(
        proxy.verdict(
            &stage
                .call()
                .header("Content-Type", "application/json; charset=UTF-8")
        ),
        "ok"
    );
}

#[test]
fn a_caller_is_refused_before_its_body_is_read() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    let mut connection = proxy.connect();
    connection.write(&stage.anonymous().head()).unwrap();
    assert_eq!(connection.answer().unwrap().verdict(), "missing_token");
}

#[test]
fn a_remembered_token_is_still_checked_for_audience_group_and_time() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"routes": [{"prefix": "/"}]}));
    let claims = stage.claims("/validate", "apps");
    let about_to_lapse = merged(
        claims.clone(),
        json!({"exp": claims["iat"].as_i64().unwrap() - 56}),
    );
    let call = stage
        .anonymous()
        .token(&stage.key.sign(&about_to_lapse).unwrap());
    assert_eq!(proxy.verdict(&call), "ok");
    stage.assert_refused(&proxy, &call.clone().target("/other"), "wrong_audience");
    stage.assert_refused(
        &proxy,
        &call.clone().body(review("batch", "Job").to_string()),
        "group_not_attested",
    );
    eventually("the token expires", || proxy.verdict(&call) == "expired");
}

#[test]
fn bytes_that_are_not_tls_or_http_harm_nobody() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    std::io::Write::write_all(
        &mut std::net::TcpStream::connect(proxy.address()).unwrap(),
        &stage.call().bytes(),
    )
    .unwrap();
    for garbage in [
        &b"\x00\xff\r\n\r\n"[..],
        b"POST /validate HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
    ] {
        let mut connection = proxy.connect();
        connection.write(garbage).unwrap();
        assert_eq!(connection.answer().unwrap().status, 400);
    }
    stage.assert_refused(&proxy, &Call::new("OPTIONS", "*"), "bad_path");
    stage.assert_refused(&proxy, &Call::new("CONNECT", "example.com:443"), "bad_path");
    assert_eq!(proxy.verdict(&stage.call()), "ok");
}

#[test]
fn deny_answers_with_a_review_that_echoes_version_and_uid() {
    let stage = Stage::default();
    let proxy = stage.start(merged(
        table::settings(&stage),
        json!({"routes": [{"path": "/validate", "onRefusal": "deny"}]}),
    ));
    let beta = merged(
        review("apps", "Deployment"),
        json!({"apiVersion": "admission.k8s.io/v1beta1", "request": {"uid": "a\"b"}}),
    );
    let keyless = stage
        .anonymous()
        .token(&stage.token(json!({"iss": "https://down.example"})));
    for (call, reason) in [
        (stage.anonymous().body(beta.to_string()), "missing_token"),
        (stage.call_as("/validate", "batch"), "group_not_attested"),
        (
            stage.call().body(review_of_size(3_000_000)),
            "body_too_large",
        ),
        (keyless, "keys_unavailable"),
    ] {
        let (answer, sent) = (
            proxy.send(&call),
            serde_json::from_slice::<Value>(&call.body).unwrap(),
        );
        let (review, response) = (answer.json(), &answer.json()["response"]);
        assert_eq!(
            (answer.status, &review["apiVersion"]),
            (200, &sent["apiVersion"])
        );
        assert_eq!(
            [&response["uid"], &response["allowed"]],
            [&sent["request"]["uid"], &json!(false)]
        );
        assert_eq!(
            [&response["status"]["code"], &response["status"]["reason"]],
            [&json!(403), &json!(reason)]
        );
    }
    let late_uid = review("apps", "Deployment").to_string().replacen(
        '{',
        &format!("{{{}", " ".repeat(5000)),
        1,
    );
    stage.assert_refused(&proxy, &stage.anonymous().body(late_uid), "missing_token");
    assert!(stage.webhook.take_requests().is_empty());
}

#[test]
fn a_route_for_both_kinds_takes_an_admission_review_only_with_a_credential() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"routes": [{"prefix": "/", "alsoConversion": true}]}));
    let conversion = conversion_review(json!([])).to_string();
    assert_eq!(proxy.verdict(&Call::post("/anywhere", &conversion)), "ok");
    assert_eq!(stage.seen().headers()["x-webhook-auth-status"], "exempt");
    assert_eq!(proxy.status()["routes"][0]["accepted"], 0);

    let relabelled = merged(
        review("apps", "Deployment"),
        json!({"kind": "ConversionReview", "apiVersion": "apiextensions.k8s.io/v1"}),
    );
    let hollow = json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": {"uid": "1"}});
    for body in [review("apps", "Deployment"), relabelled, hollow] {
        stage.assert_refused(&proxy, &Call::post("/anywhere", body), "missing_token");
    }
    stage.assert_refused(
        &proxy,
        &Call::post("/anywhere", &conversion).token("forged"),
        "malformed_token",
    );
    assert_eq!(
        [
            proxy.verdict(&stage.call()),
            proxy.verdict(&stage.call().body(conversion.clone()))
        ],
        ["ok"; 2]
    );

    let closed = stage.start(
        json!({"routes": [{"prefix": "/", "alsoConversion": true, "requireCredential": true}]}),
    );
    stage.assert_refused(
        &closed,
        &Call::post("/anywhere", &conversion),
        "missing_token",
    );
    assert_eq!(closed.verdict(&stage.call().body(conversion)), "ok");
}
