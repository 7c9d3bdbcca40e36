//! Where keys come from, and which are usable.

use std::io::{BufRead, BufReader, Write};

use http::StatusCode;
use integration::*;

pub(crate) fn new_key() -> SigningKey {
    SigningKey::new(Algorithm::ES256).unwrap()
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
