use std::io::{BufRead, BufReader, Write};

use http::StatusCode;
use integration::*;

fn new_key() -> SigningKey {
    SigningKey::new(Algorithm::ES256).unwrap()
}

fn jwks_fetches(issuer: &OidcIssuer) -> usize {
    issuer
        .take_requests()
        .iter()
        .filter(|request| request.uri().path().ends_with("jwks"))
        .count()
}

/// Starts a proxy with no `issuers`, in a pod whose API server is the stage's issuer.
pub(crate) fn in_pod(stage: &Stage, pod_issuer: &str, env: &[(&str, String)]) -> Proxy {
    stage
        .files
        .put("token", stage.token(json!({"iss": pod_issuer})) + "\n");
    let service = [
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1".into()),
        ("KUBERNETES_SERVICE_PORT", stage.issuer.port().to_string()),
    ];
    stage.launch(
        json!({"issuers": null, "serviceAccountDir": "."}),
        &[&service, env].concat(),
    )
}

#[test]
fn all_twelve_algorithms_verify() {
    let stage = Stage::default();
    let keys = Algorithm::ALL.map(|one| SigningKey::new(one).unwrap());
    stage.issuer.publish(&keys.each_ref());
    let proxy = stage.start(json!({}));
    for key in &keys {
        assert_eq!(proxy.verdict(&stage.call_signed_by(key)), "ok");
        let tokens = [
            stage.claims("/validate", "apps"),
            stage.claims("/validate", "*"),
        ]
        .map(|claims| key.sign(&claims).unwrap());
        let spliced = [
            tokens[1].rsplit_once('.').unwrap().0,
            tokens[0].rsplit_once('.').unwrap().1,
        ]
        .join(".");
        stage.assert_refused(&proxy, &stage.anonymous().token(&spliced), "bad_signature");
    }
}

#[test]
fn a_key_set_of_two_megabytes_is_read_to_its_last_key() {
    let (stage, other) = (Stage::default(), new_key().jwk());
    // Many keys, and many entries that are none: the worst case for a reader that builds a tree.
    for filler in [other.to_string(), "{}".into()] {
        let fill = format!("{filler},").repeat(2_000_000 / (filler.len() + 1));
        let document = format!(r#"{{"keys": [{fill}{}]}}"#, stage.key.jwk());
        stage.issuer.answer_jwks_with(StatusCode::OK, &document);
        assert_eq!(stage.start(json!({})).verdict(&stage.call()), "ok");
    }
}

#[test]
fn several_issuers_each_vouch_only_for_their_own_tokens() {
    let stage = Stage::default();
    let (by_url, by_file) = (new_key(), new_key());
    let second = block_on(OidcIssuer::start(&stage.ca, &[], &by_url)).unwrap();
    stage.files.put(
        "keys.json",
        format!("\u{feff}{}", json!({"keys": [by_file.jwk()]})),
    );
    let proxy = stage.start(json!({"issuers": [
        {"issuer": stage.issuer.url, "caFile": "ca.crt"},
        {"issuer": "kcp", "jwksUrl": format!("{}/openid/v1/jwks", second.url), "caFile": "ca.crt"},
        {"issuer": "\"https://quoted.example\"", "jwksFile": "keys.json"},
    ]}));
    let issuers = [
        (stage.issuer.url.as_str(), &stage.key),
        ("kcp", &by_url),
        ("\"https://quoted.example\"", &by_file),
    ];
    for (claimed, own_key) in issuers {
        for (_, key) in issuers {
            let token = key
                .sign(&merged(
                    stage.claims("/validate", "*"),
                    json!({"iss": claimed}),
                ))
                .unwrap();
            let expected = if key.id == own_key.id {
                "ok"
            } else {
                "unknown_key"
            };
            assert_eq!(proxy.verdict(&stage.anonymous().token(&token)), expected);
        }
    }
    assert!(
        second
            .take_requests()
            .iter()
            .all(|request| !request.headers().contains_key("authorization"))
    );
}

#[test]
fn the_cluster_needs_no_configuration_and_is_not_asked_per_call() {
    let stage = Stage::default();
    stage
        .issuer
        .advertise("https://new.example", "https://unreachable.invalid/jwks");
    let proxy = in_pod(
        &stage,
        "https://old.example",
        &[("HTTPS_PROXY", "http://127.0.0.1:1".into())],
    )
    .ready();
    let pod_token = std::fs::read_to_string(stage.files.path("token")).unwrap();
    for request in stage.issuer.take_requests() {
        assert_eq!(
            request.headers()["authorization"],
            format!("Bearer {}", pod_token.trim())
        );
    }
    for issuer in ["https://new.example", "https://old.example"].repeat(10) {
        assert_eq!(
            proxy.verdict(
                &stage
                    .anonymous()
                    .token(&stage.token(json!({"iss": issuer})))
            ),
            "ok"
        );
    }
    assert!(stage.issuer.take_requests().is_empty());

    stage.files.put("token", "rotated");
    stage
        .issuer
        .advertise(&stage.issuer.url, "https://unreachable.invalid/jwks");
    assert_eq!(
        proxy.verdict(&stage.call()),
        "ok",
        "a cluster's new name is picked up at once"
    );
    assert_eq!(
        stage.issuer.take_requests()[0].headers()["authorization"],
        "Bearer rotated"
    );
}

/// EKS is simulated: `HTTPS_PROXY` leads its host name to a local issuer.
#[test]
fn on_eks_the_issuers_own_discovery_is_used_without_credentials() {
    const HOST: &str = "oidc.eks.eu-west-1.amazonaws.com";
    let (stage, signer, name) = (
        Stage::default(),
        new_key(),
        format!("https://{HOST}/id/ABC"),
    );
    let eks = block_on(OidcIssuer::start(&stage.ca, &[HOST], &signer)).unwrap();
    eks.advertise(&name, &format!("https://{HOST}/openid/v1/jwks"));
    stage
        .issuer
        .advertise(&name, "https://unreachable.invalid/jwks");
    let env = [
        ("HTTPS_PROXY", tunnel_to(eks.port())),
        ("SSL_CERT_FILE", stage.files.arg("ca.crt")),
    ];
    let proxy = in_pod(&stage, &name, &env).ready();
    for key in [&signer, &stage.key] {
        let token = key
            .sign(&merged(
                stage.claims("/validate", "*"),
                json!({"iss": name}),
            ))
            .unwrap();
        assert_eq!(proxy.verdict(&stage.anonymous().token(&token)), "ok");
    }
    let requests = eks.take_requests();
    assert_eq!(
        requests[0].uri(),
        "/id/ABC/.well-known/openid-configuration"
    );
    assert!(
        requests
            .iter()
            .all(|request| !request.headers().contains_key("authorization"))
    );
}

/// A forward proxy that connects every CONNECT to one local port.
fn tunnel_to(port: u16) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(Result::unwrap) {
            BufReader::new(&client)
                .lines()
                .find(|line| line.as_ref().unwrap().is_empty());
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (mut from, mut to) in [
                (client.try_clone().unwrap(), server.try_clone().unwrap()),
                (server, client),
            ] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    url
}

#[test]
fn discovery_must_name_the_issuer_and_an_https_jwks() {
    for (issuer, jwks_uri, error) in [
        (
            Some("https://other.example"),
            "https://other.example/jwks",
            "is for the issuer https://other.example",
        ),
        (None, "http://keys.invalid/jwks", "not https"),
    ] {
        let stage = Stage::default();
        stage
            .issuer
            .advertise(issuer.unwrap_or(&stage.issuer.url), jwks_uri);
        let proxy = stage.launch(json!({}), &[]);
        stage.assert_refused(&proxy, &stage.call(), "keys_unavailable");
        assert_contains(&proxy.status()["keys"][0]["error"].to_string(), &[error]);
    }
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
    assert_eq!(jwks_fetches(&stage.issuer), 1);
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
fn one_unusable_key_does_not_spoil_a_set() {
    let stage = Stage::default();
    let unusable = [
        json!(7),
        json!({"kty": "OKP"}),
        json!({"kty": "RSA", "n": "AQAB", "e": "AQAB"}),
        merged(new_key().jwk(), json!({"use": "enc"})),
    ];
    let keys = [&unusable[..], &[stage.key.jwk()]].concat();
    stage
        .issuer
        .answer_jwks_with(StatusCode::OK, &json!({"keys": keys}).to_string());
    let proxy = stage.start(json!({}));
    assert_eq!(proxy.verdict(&stage.call()), "ok");
    eventually("the log has caught up", || {
        proxy.logged("a key was passed over").len() >= 4
    });
    assert_eq!(
        (
            proxy.metric("keys", &[]),
            proxy.logged("a key was passed over").len()
        ),
        (1.0, 4)
    );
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
    let (stage, new) = (Stage::default(), SigningKey::new(Algorithm::ES256).unwrap());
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
        let (stage, new) = (Stage::default(), SigningKey::new(Algorithm::ES256).unwrap());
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
