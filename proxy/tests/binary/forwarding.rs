use std::{collections::BTreeMap, net::SocketAddr};

use integration::*;

pub(crate) fn identity(seen: &Seen) -> BTreeMap<String, String> {
    let ours = seen.headers().iter().filter_map(|(name, value)| {
        Some((
            name.as_str().strip_prefix("x-webhook-auth-")?.to_owned(),
            value.to_str().unwrap().to_owned(),
        ))
    });
    ours.collect()
}

#[test]
fn the_webhook_gets_the_same_bytes_and_the_verified_identity() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"routes": [{"prefix": "/inject"}]}));
    let claims = stage.claims("/inject/a:b=c/d", "apps");
    let body = format!(" {:#}\n", review("apps", "Deployment"));
    let target = "/inject/a:b=c/%64?timeout=10s&x=%2F";
    let answer = proxy.send(&Call::post(target, &body).token(&stage.key.sign(&claims).unwrap()));
    assert_eq!(answer.json()["response"]["allowed"], true);

    let seen = stage.seen();
    assert_eq!(
        (seen.uri().to_string().as_str(), &seen.body()[..]),
        (target, body.as_bytes())
    );
    let expected = json!({
        "status": "verified",
        "subject": SUBJECT,
        "credential": "token",
        "api-group": "apps",
        "issuer": stage.issuer.url,
        "audience": "https://hook.demo.svc:443/inject/a:b=c/d",
        "subject-uid": claims["kubernetes.io"]["serviceaccount"]["uid"],
        "token-id": claims["jti"],
        "configuration": "validating/demo",
    });
    assert_eq!(json!(identity(&seen)), expected);
}

#[test]
fn only_listed_headers_are_forwarded() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"forwardHeaders": ["X-Request-Id"]}));
    let sent = [
        "X-Request-Id",
        "Traceparent",
        "Accept",
        "Cookie",
        "X-Forwarded-For",
        "Content-Encoding",
    ];
    let forged = [
        "X-Webhook-Auth-Subject",
        "X_Webhook_Auth_Subject",
        "X-Webhook-Auth-Extra",
    ];
    let call = sent.iter().chain(&forged).fold(stage.call(), |call, name| {
        call.header(name, "from-the-caller")
    });
    assert_eq!(
        proxy.verdict(&call.header("Connection", "X-Webhook-Auth-Status").chunked()),
        "ok"
    );

    let seen = stage.seen();
    let mut names: Vec<_> = seen
        .headers()
        .keys()
        .map(|name| name.as_str())
        .filter(|name| !name.starts_with("x-webhook-auth-"))
        .collect();
    names.sort_unstable();
    assert_eq!(
        names,
        [
            "accept",
            "content-length",
            "content-type",
            "host",
            "traceparent",
            "x-request-id"
        ]
    );
    assert_eq!(
        seen.headers()
            .get_all("x-webhook-auth-subject")
            .iter()
            .collect::<Vec<_>>(),
        [SUBJECT]
    );
    assert_eq!(identity(&seen).len(), 9);
}

#[test]
fn exempt_calls_carry_no_identity_whatever_they_present() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    for call in [
        Call::new("GET", "/healthz"),
        Call::post("/convert", conversion_review(json!([]))),
    ] {
        assert_eq!(
            proxy.verdict(
                &call
                    .token(&stage.token(json!({})))
                    .header("X-Webhook-Auth-Subject", "x")
            ),
            "ok"
        );
        let seen = stage.seen();
        assert_eq!(json!(identity(&seen)), json!({"status": "exempt"}));
        assert!(!seen.headers().contains_key("authorization"));
    }
}

#[test]
fn a_probe_can_share_its_path_with_a_hook() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"routes": [{"path": "/", "type": "probe"}, {"path": "/"}]}));
    assert_eq!(proxy.verdict(&Call::new("GET", "/")), "ok");
    assert_eq!(proxy.verdict(&stage.call_as("/", "*")), "ok");
    stage.assert_refused(&proxy, &stage.anonymous().target("/"), "missing_token");
}

#[test]
fn text_in_claims_stays_text_in_headers() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    let token = stage.token(json!({"sub": "a\r\nX-Evil: é", "jti": " padded"}));
    assert_eq!(proxy.verdict(&stage.anonymous().token(&token)), "ok");
    let identity = identity(&stage.seen());
    assert_eq!(
        [&identity["subject"], &identity["token-id"]],
        ["a%0D%0AX-Evil: %C3%A9", "%20padded"]
    );
}

#[test]
fn bodies_of_every_size_arrive_whole_with_or_without_a_length() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    let mut connection = proxy.connect();
    for size in [0, 16_000, 17_000, 262_000, 263_000, 3_000_000] {
        let call = stage
            .call_as("/validate", "apps")
            .body(review_of_size(size));
        for call in [call.clone(), call.chunked()] {
            assert_eq!(connection.send(&call).verdict(), "ok");
            assert!(stage.seen().body() == &call.body, "{size} bytes");
        }
    }
    assert_eq!(proxy.metric("buffered_bytes", &[]), 0.0);
}

#[test]
fn a_small_review_arrives_whole_wherever_it_is_split() {
    let stage = Stage::default();
    let (proxy, call) = (stage.start(json!({})), stage.call());
    let (mut connection, bytes, head) = (proxy.connect(), call.bytes(), call.head().len());
    for split in [head - 1, head, head + 1, bytes.len() - 1, bytes.len()] {
        connection.write(&bytes[..split]).unwrap();
        pause(0.05);
        connection.write(&bytes[split..]).unwrap();
        assert_eq!(
            connection.answer().unwrap().verdict(),
            "ok",
            "split at {split}"
        );
        assert!(stage.seen().body() == &call.body, "split at {split}");
    }
}

#[test]
fn long_paths_and_their_tokens_fit() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"routes": [{"prefix": "/vpol"}]}));
    let path = format!("/vpol{}", "/disallow-privileged-containers".repeat(600));
    assert_eq!(proxy.verdict(&stage.call_as(&path, "*")), "ok");
}

#[test]
fn it_listens_and_forwards_on_ipv4_and_ipv6() {
    let stage = Stage::default();
    let webhook = block_on(Webhook::start("[::1]:0", None)).unwrap();
    let upstream = json!({"url": format!("http://[::1]:{}", webhook.server.port)});
    let proxy =
        stage.start(json!({"listen": ["127.0.0.1:0", "[::1]:0", ":0"], "upstream": upstream}));
    let any = |host: &str| {
        format!("{host}:{}", proxy.addresses[2].port())
            .parse::<SocketAddr>()
            .unwrap()
    };
    for address in [
        proxy.addresses[0],
        proxy.addresses[1],
        any("127.0.0.1"),
        any("[::1]"),
    ] {
        assert_eq!(
            proxy
                .client
                .try_connect(address)
                .unwrap()
                .send(&stage.call())
                .verdict(),
            "ok"
        );
    }
    assert_eq!(webhook.take_requests().len(), 4);
}

#[test]
fn pod_addresses_take_over_the_port_of_a_webhook_on_loopback() {
    let stage = Stage::default();
    let port = stage.webhook.server.port;
    let proxy = stage
        .launch(
            json!({"listen": format!("pod:{port}")}),
            &[("POD_IPS", "127.0.0.2,127.0.0.3".into())],
        )
        .ready();
    assert_eq!(
        proxy.addresses,
        [
            SocketAddr::from(([127, 0, 0, 2], port)),
            ([127, 0, 0, 3], port).into()
        ]
    );
    assert_eq!(proxy.verdict(&stage.call()), "ok");
    stage.assert_refused(&proxy, &stage.anonymous(), "missing_token");
}

#[test]
fn a_port_in_use_stops_it_with_the_fix() {
    let stage = Stage::default();
    let config = stage.configure(json!({"listen": format!("127.0.0.1:{}", stage.issuer.port())}));
    cli(&["serve", "--config", &config], "")
        .fails_with(&["listen: cannot listen on 127.0.0.1", "Choose another port"]);
}
