//! Keys that come and go, and issuers that are slow or down.

use http::StatusCode;
use integration::*;

use crate::keys::new_key;

fn jwks_fetches(issuer: &OidcIssuer) -> usize {
    issuer
        .take_requests()
        .iter()
        .filter(|request| request.uri().path().ends_with("jwks"))
        .count()
}

#[test]
fn a_new_key_works_on_its_first_calls_which_share_one_fetch() {
    let (stage, next) = (Stage::default(), new_key());
    let proxy = stage.start(json!({}));
    stage.issuer.publish(&[&stage.key, &next]);
    stage.issuer.take_requests();
    let call = stage.call_signed_by(&next);
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| assert_eq!(proxy.verdict(&call), "ok"));
        }
    });
    // A call that read the old keys just before the fetch ended asks for one more.
    assert!((1..=2).contains(&jwks_fetches(&stage.issuer)));
}

#[test]
fn a_flood_of_invented_keys_neither_loads_the_issuer_nor_locks_out_a_new_key() {
    let (stage, next) = (Stage::default(), new_key());
    let proxy = stage.start(json!({}));
    stage.issuer.take_requests();
    let (mut connection, claims, start) = (
        proxy.connect(),
        stage.claims("/validate", "*").to_string(),
        std::time::Instant::now(),
    );
    let mut flood = |round: usize| {
        for n in 0..100 {
            let header =
                json!({"alg": "ES256", "kid": format!("invented-{round}-{n}")}).to_string();
            let call = stage
                .anonymous()
                .token(&next.sign_text(&header, &claims).unwrap());
            assert_eq!(connection.send(&call).verdict(), "unknown_key");
        }
    };
    flood(0);
    stage.issuer.publish(&[&stage.key, &next]);
    let mut rounds = 1..;
    within(10, "the new key works", || {
        flood(rounds.next().unwrap());
        proxy.verdict(&stage.call_signed_by(&next)) == "ok"
    });
    assert!(jwks_fetches(&stage.issuer) as u64 <= 3 + start.elapsed().as_secs() / 3);
}

#[test]
fn a_pooled_connection_waits_out_the_cooldown_for_a_new_key() {
    let (stage, next) = (Stage::default(), new_key());
    let proxy = stage.start(json!({}));
    let mut pooled = proxy.connect();
    assert_eq!(pooled.send(&stage.call()).verdict(), "ok");
    stage.assert_refused(&proxy, &stage.call_signed_by(&new_key()), "unknown_key");
    stage.issuer.publish(&[&stage.key, &next]);
    assert_eq!(pooled.send(&stage.call_signed_by(&next)).verdict(), "ok");
}

#[test]
fn an_issuer_whose_keys_differ_on_every_fetch_is_spared_too() {
    let stage = Stage::default();
    let (proxy, start) = (stage.start(json!({})), std::time::Instant::now());
    for _ in 0..40 {
        stage.issuer.publish(&[&stage.key, &new_key()]);
        stage.assert_refused(&proxy, &stage.call_signed_by(&new_key()), "unknown_key");
    }
    assert!(jwks_fetches(&stage.issuer) as u64 <= 4 + start.elapsed().as_secs());
}

#[test]
fn a_failed_or_empty_fetch_never_replaces_good_keys() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"keyRefreshInterval": "100ms"}}));
    let symmetric =
        json!({"keys": [{"kty": "oct", "kid": stage.key.id, "k": "c2VjcmV0"}]}).to_string();
    for (status, body, error) in [
        (StatusCode::INTERNAL_SERVER_ERROR, "", "500"),
        (StatusCode::OK, r#"{"keys":[]}"#, "empty"),
        (StatusCode::OK, "<html>", "not JSON"),
        (StatusCode::OK, &symmetric, "no usable key"),
        (StatusCode::FOUND, "", "redirects are not followed"),
    ] {
        stage.issuer.answer_jwks_with(status, body);
        eventually(error, || {
            proxy.status()["keys"][0]["error"]
                .to_string()
                .contains(error)
        });
        assert_eq!(proxy.verdict(&stage.call()), "ok");
    }
    assert!(proxy.metric("key_fetches_total", &[r#"result="failure""#]) >= 5.0);
}

#[test]
fn stale_keys_serve_for_max_key_age_and_no_longer() {
    let stage = Stage::default();
    let (proxy, call) = (
        stage.start(json!({"limits": {"maxKeyAge": "4s", "keyRefreshInterval": "200ms"}})),
        stage.call(),
    );
    stage
        .issuer
        .answer_jwks_with(StatusCode::SERVICE_UNAVAILABLE, "");
    eventually("a fetch fails", || {
        proxy.status()["keys"][0]["error"].is_string()
    });
    assert_eq!(proxy.verdict(&call), "ok");
    eventually("the keys are too old", || {
        proxy.verdict(&call) == "keys_unavailable"
    });
    assert!(proxy.metric("key_age_seconds", &[]) >= 4.0);
    assert_eq!(proxy.admin("/readyz").status, 503);
    stage.issuer.publish(&[&stage.key]);
    within(10, "it recovers", || proxy.verdict(&call) == "ok");
}

#[test]
fn a_withdrawn_key_stops_working_for_remembered_tokens_too() {
    let stage = Stage::default();
    let (proxy, call) = (
        stage.start(json!({"limits": {"keyRefreshInterval": "200ms"}})),
        stage.call(),
    );
    assert_eq!(proxy.verdict(&call), "ok");
    stage.issuer.publish(&[&new_key()]);
    eventually("the key is gone", || proxy.verdict(&call) == "unknown_key");
}

#[test]
fn with_the_issuer_down_it_starts_says_why_and_recovers() {
    let stage = Stage::default();
    stage.issuer.answer_jwks_with(StatusCode::BAD_GATEWAY, "");
    let proxy = stage.launch(json!({}), &[]);
    let answer = proxy.send(&stage.call());
    assert_eq!(
        (answer.verdict().as_str(), answer.header("retry-after")),
        ("keys_unavailable", Some("1"))
    );
    assert_eq!(proxy.admin("/livez").status, 200);
    assert_contains(&proxy.admin("/readyz").body, &["keys"]);
    assert_eq!(proxy.verdict(&Call::new("GET", "/healthz")), "ok");
    stage.issuer.publish(&[&stage.key]);
    within(5, "it recovers unprompted", || {
        proxy.admin("/readyz").status == 200
    });
    assert_eq!(proxy.verdict(&stage.call()), "ok");
}

#[test]
fn readiness_needs_keys_only_where_they_are_the_only_way_in() {
    let stage = Stage::default();
    stage.issuer.answer_jwks_with(StatusCode::BAD_GATEWAY, "");
    for settings in [
        json!({"mode": "observe"}),
        json!({"clientCertificates": {"caFile": "ca.crt", "names": ["x"]}}),
    ] {
        assert_eq!(stage.launch(settings, &[]).admin("/readyz").status, 200);
    }
}

/// An issuer that has `stage.key`, and from its second answer on has `new` too and takes this long.
fn issuer_that_adds(stage: &Stage, new: &SigningKey, seconds: f32) -> (TestServer, Value) {
    let fetches = std::sync::Arc::new(std::sync::atomic::AtomicU32::new(0));
    let [before, after] = [
        json!([stage.key.jwk()]),
        json!([stage.key.jwk(), new.jwk()]),
    ]
    .map(|keys| json!({"keys": keys}).to_string());
    let handler = move |_| {
        let is_first = fetches.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 0;
        let (keys, seconds) = if is_first {
            (before.clone(), 0.0)
        } else {
            (after.clone(), seconds)
        };
        async move {
            tokio::time::sleep(std::time::Duration::from_secs_f32(seconds)).await;
            Reply::new(keys.into())
        }
    };
    let server = block_on(TestServer::tcp("127.0.0.1:0", None, handler)).unwrap();
    let issuer = json!({"issuer": stage.issuer.url, "jwksUrl": format!("http://127.0.0.1:{}/", server.port)});
    (server, json!({"issuers": [issuer]}))
}

#[test]
fn a_new_key_from_a_slow_issuer_gets_a_retry_and_no_final_refusal() {
    let (stage, new) = (Stage::default(), new_key());
    let (_issuer, settings) = issuer_that_adds(&stage, &new, 3.5);
    let (proxy, call) = (stage.start(settings), stage.call_signed_by(&new));
    let answer = proxy.send(&call);
    assert_eq!(
        (answer.status, answer.header("retry-after")),
        (503, Some("1"))
    );
    pause(1.0);
    assert_eq!(proxy.verdict(&call), "ok");
}

#[test]
fn observe_does_not_hold_a_just_published_key_against_its_caller() {
    for seconds in [0.0, 1.0] {
        let (stage, new) = (Stage::default(), new_key());
        let (_issuer, settings) = issuer_that_adds(&stage, &new, seconds);
        let proxy = stage.start(merged(settings, json!({"mode": "observe"})));
        eventually("the first keys are there", || {
            proxy.metric("keys", &[]) == 1.0
        });
        assert_eq!(proxy.verdict(&stage.call_signed_by(&new)), "ok");
        assert_eq!(proxy.metric("would_refuse_total", &[]), 0.0);
        assert_eq!(proxy.status()["routes"][0]["lastWouldRefuse"], Value::Null);
    }
}
