//! Which of a caller's headers reach the webhook, and how `/status` tells of those that `enforce` takes away.

use integration::*;

use crate::{client_certificates, forwarding::identity};

const OWN_CREDENTIAL: &str = "Bearer the-webhooks-own";

fn start(stage: &Stage, mode: &str, patch: Value) -> Proxy {
    let settings = merged(client_certificates::settings(), json!({"mode": mode}));
    let proxy = stage.start(merged(settings, patch));
    eventually("the keys are there", || proxy.metric("keys", &[]) > 0.0);
    proxy
}

fn with_certificate(stage: &Stage, proxy: &Proxy) -> Connection {
    client_certificates::connect(stage, proxy, &stage.ca.issue(&["kube-apiserver"]).unwrap())
}

fn open_calls() -> [Call; 2] {
    [
        Call::new("GET", "/healthz"),
        Call::post("/convert", conversion_review(json!([]))),
    ]
}

/// Runs `check` on each kind of call whose headers pass. None of the calls has a credential yet.
fn wherever_headers_pass(check: impl Fn(&Stage, &Proxy, Call)) {
    let stage = Stage::default();
    for mode in ["observe", "enforce"] {
        let proxy = start(&stage, mode, json!({}));
        let mut calls = open_calls().to_vec();
        if mode == "observe" {
            calls.extend([stage.anonymous(), stage.anonymous().target("/no-route")]);
        }
        for call in calls {
            println!("{mode} {}", call.target);
            check(&stage, &proxy, call);
        }
    }
}

#[track_caller]
fn arriving(stage: &Stage, proxy: &Proxy, call: &Call) -> Seen {
    assert_eq!(proxy.verdict(call), "ok");
    stage.seen()
}

fn values<'a>(seen: &'a Seen, name: &str) -> Vec<&'a str> {
    let all = seen.headers().get_all(name).iter();
    all.map(|value| value.to_str().unwrap()).collect()
}

/// A route's dropped headers, each with whether a verified caller sent it.
pub(crate) fn dropped(proxy: &Proxy, route: usize) -> Value {
    let status = proxy.status();
    let listed = status["routes"][route]["droppedHeaders"].as_array();
    let entries = listed.into_iter().flatten().map(|entry| {
        assert!(entry["lastSeen"].is_string(), "{entry}");
        (
            entry["name"].as_str().unwrap().to_lowercase(),
            entry["verified"].clone(),
        )
    });
    Value::Object(entries.collect())
}

#[test]
fn unlisted_headers_pass_in_observe_and_on_open_routes() {
    let check = |stage: &Stage, proxy: &Proxy, call: Call| {
        let call = call
            .header("Cookie", "a=1")
            .header("X-Team", "one")
            .header("X-Team", "two")
            .header("X-Forwarded-For", "127.0.0.2");
        let seen = arriving(stage, proxy, &call);
        assert_eq!(values(&seen, "cookie"), ["a=1"]);
        assert_eq!(values(&seen, "x-team"), ["one", "two"]);
        assert_eq!(values(&seen, "x-forwarded-for"), ["127.0.0.2"]);
    };
    wherever_headers_pass(check);
    let stage = Stage::default();
    check(&stage, &start(&stage, "observe", json!({})), stage.call());
}

#[test]
fn hop_by_hop_and_identity_headers_never_pass() {
    let names = [
        "Keep-Alive",
        "Proxy-Connection",
        "Proxy-Authorization",
        "TE",
        "Upgrade",
        "X-Named-First",
        "X-Named-Second",
        "X-Named-Third",
        "X-Webhook-Auth-Status",
        "X-Webhook-Auth-Subject",
        "X_Webhook_Auth_Subject",
        "X-Webhook_Auth-Extra",
        "X-Remote-User",
        "X-Remote-Extra-Scopes",
        "X_Remote_Group",
    ];
    wherever_headers_pass(|stage, proxy, call| {
        let call = names
            .iter()
            .fold(call, |call, name| call.header(name, "from-the-caller"))
            .header("Connection", "x-named-first , X-NAMED-SECOND")
            .header("Connection", "X-Named-Third, X-Webhook-Auth-Status");
        let seen = arriving(stage, proxy, &call);
        let passed = seen
            .headers()
            .iter()
            .find(|(_, value)| *value == "from-the-caller");
        assert_eq!(passed, None);
        assert!(!seen.headers().contains_key("connection"));
        assert_eq!(values(&seen, "x-webhook-auth-status").len(), 1);
    });
}

#[test]
fn a_token_that_is_meant_for_the_sidecar_never_passes() {
    wherever_headers_pass(|stage, proxy, call| {
        let audience = format!("{ORIGIN}{}", call.target);
        for claims in [
            json!({}),
            json!({"exp": 1}),
            json!({"aud": ["elsewhere"], "iss": "https://stranger.example"}),
            json!({"aud": [audience], "kubernetes.io": null}),
        ] {
            let token = stage.token(claims.clone());
            for call in [
                call.clone().token(&token),
                call.clone()
                    .header("Authorization", &format!("bearer {token}")),
                call.clone()
                    .header("Authorization", OWN_CREDENTIAL)
                    .token(&token),
            ] {
                let seen = arriving(stage, proxy, &call);
                let passed = values(&seen, "authorization").concat();
                assert!(!passed.contains(&token), "{claims}");
            }
        }
    });
}

#[test]
fn any_other_authorization_passes_in_observe_and_on_open_routes() {
    wherever_headers_pass(|stage, proxy, call| {
        let unattested = |patch| {
            let claims = merged(json!({"kubernetes.io": {"attestations": null}}), patch);
            format!("Bearer {}", stage.token(claims))
        };
        let audience = format!("{ORIGIN}{}", call.target);
        for credential in [
            OWN_CREDENTIAL.into(),
            "Basic dXNlcjpwYXNz".into(),
            // What Prometheus sends to metrics behind a token.
            unattested(json!({"aud": ["https://kubernetes.default.svc"]})),
            unattested(json!({"aud": [audience], "iss": "https://stranger.example"})),
        ] {
            let call = call.clone().header("Authorization", &credential);
            let seen = arriving(stage, proxy, &call);
            assert_eq!(values(&seen, "authorization"), [&credential]);
        }
    });
}

#[test]
fn beside_the_webhooks_own_credential_a_certificate_decides() {
    let stage = Stage::default();
    let call = stage.anonymous().header("Authorization", OWN_CREDENTIAL);
    for (mode, listed, passes, is_shown) in [
        ("observe", &[][..], true, true),
        ("enforce", &[], false, true),
        ("observe", &["Authorization"], true, false),
        ("enforce", &["Authorization"], true, false),
    ] {
        let proxy = start(&stage, mode, json!({"forwardHeaders": listed}));
        assert_eq!(with_certificate(&stage, &proxy).send(&call).verdict(), "ok");
        let seen = stage.seen();
        assert_eq!(
            json!(identity(&seen))["credential"],
            "certificate",
            "{mode}"
        );
        let expected = Vec::from_iter(passes.then_some(OWN_CREDENTIAL));
        assert_eq!(
            values(&seen, "authorization"),
            expected,
            "{mode} {listed:?}"
        );
        let shown = if is_shown {
            json!({"authorization": true})
        } else {
            json!({})
        };
        assert_eq!(dropped(&proxy, 0), shown, "{mode} {listed:?}");
        assert_eq!(proxy.status()["routes"][0]["lastWouldRefuse"], Value::Null);
    }
}

#[test]
fn listing_authorization_neither_forwards_the_sidecars_token_nor_admits_anyone() {
    let stage = Stage::default();
    let proxy = start(
        &stage,
        "enforce",
        json!({"forwardHeaders": ["Authorization"]}),
    );
    let seen = arriving(&stage, &proxy, &stage.call());
    assert!(!seen.headers().contains_key("authorization"));
    let own = stage.anonymous().header("Authorization", OWN_CREDENTIAL);
    assert_eq!(proxy.send(&own).status, 401);
    assert!(stage.webhook.take_requests().is_empty());
}

#[test]
fn the_status_names_what_enforce_takes_from_a_verified_caller() {
    for mode in ["observe", "enforce"] {
        let stage = Stage::default();
        let proxy = start(&stage, mode, json!({"forwardHeaders": ["X-Listed"]}));
        let call = stage
            .call()
            .header("X-Listed", "1")
            .header("Accept", "*/*")
            .header("User-Agent", "kube-apiserver-admission")
            .header("Accept-Encoding", "gzip")
            .header("Connection", "keep-alive");
        arriving(&stage, &proxy, &call);
        assert_eq!(dropped(&proxy, 0), json!({}), "{mode}");

        let seen = arriving(&stage, &proxy, &call.header("X-Api-Key", "a-secret"));
        assert_eq!(seen.headers().contains_key("x-api-key"), mode == "observe");
        assert_eq!(dropped(&proxy, 0), json!({"x-api-key": true}), "{mode}");
        assert!(!proxy.status().to_string().contains("a-secret"));
    }
}

#[test]
fn of_an_anonymous_callers_headers_the_status_names_only_the_webhooks_own_credential() {
    let stage = Stage::default();
    let proxy = start(&stage, "observe", json!({}));
    let [probe, conversion] = open_calls();
    for call in [stage.anonymous(), conversion, probe] {
        let call = call
            .header("X-Noise", "1")
            .header("Authorization", OWN_CREDENTIAL);
        arriving(&stage, &proxy, &call);
    }
    // Open routes lose nothing in `enforce`.
    assert_eq!(
        [0, 1, 2].map(|route| dropped(&proxy, route)),
        [json!({"authorization": false}), json!({}), json!({})]
    );
    assert!(!proxy.status().to_string().contains("the-webhooks-own"));
}

#[test]
fn a_checked_body_gets_no_second_label_by_an_underscore() {
    let stage = Stage::default();
    let proxy = start(&stage, "enforce", json!({}));
    let [_, conversion] = open_calls();
    let call = conversion.header("Content_Type", "application/json; charset=utf-7");
    let seen = arriving(&stage, &proxy, &call);
    assert_eq!(values(&seen, "content-type"), ["application/json"]);
    assert!(!seen.headers().contains_key("content_type"));
}
