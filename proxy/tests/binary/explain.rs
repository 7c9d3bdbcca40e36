use integration::*;

use crate::{client_certificates, forwarding::identity, table};

fn explain(stage: &Stage, args: &[&str], token: &str) -> Ran {
    let config = stage.files.arg("config.yaml");
    cli(
        &[&["explain", "--config", &config, "--token-file", "-"], args].concat(),
        token,
    )
}

pub(crate) fn verdict(ran: &Ran) -> &str {
    let refusal = ran
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix("refused: ")?.split(' ').next());
    assert_eq!(ran.code, i32::from(refusal.is_some()), "{ran:?}");
    refusal.unwrap_or("ok")
}

#[test]
fn explain_and_serve_agree_on_every_case() {
    let stage = Stage::default();
    let proxy = stage.start(table::settings(&stage));
    for table::Case {
        name,
        call,
        verdict: expected,
    } in table::cases(&stage)
    {
        let token = call
            .headers
            .iter()
            .find(|(name, _)| name == "Authorization")
            .map_or("", |(_, value)| value);
        let review = stage.files.put("review.json", &call.body);
        let ran = explain(
            &stage,
            &[
                "--path",
                &call.target,
                "--method",
                &call.method,
                "--review",
                &review,
            ],
            token,
        );
        assert_eq!(
            [verdict(&ran), &proxy.verdict(&call)],
            [expected; 2],
            "{name}"
        );
        assert!(
            !ran.stdout.contains("eyJ") && ran.stderr.is_empty(),
            "{name}: {ran:?}"
        );
    }
}

#[test]
fn they_agree_on_client_certificates_too() {
    let stage = Stage::default();
    let proxy = stage.start(client_certificates::settings());
    let trusted = ["kube-apiserver", "kubelet"].map(|name| stage.ca.issue(&[name]).unwrap());
    let expected = ["ok", "subject_not_allowed"]
        .into_iter()
        .chain(std::iter::repeat("untrusted_certificate"));
    for (pair, expected) in trusted
        .into_iter()
        .chain(client_certificates::untrusted(&stage))
        .zip(expected)
    {
        let ran = explain(
            &stage,
            &[
                "--path",
                "/validate",
                "--client-cert",
                &stage.files.put("client.crt", &pair.cert),
            ],
            "",
        );
        let served = client_certificates::connect(&stage, &proxy, &pair).send(&stage.anonymous());
        assert_eq!([verdict(&ran), &served.verdict()], [expected; 2]);
    }
}

#[test]
fn it_prints_each_check_in_order_then_the_rule_and_the_fix() {
    let stage = Stage::default();
    stage.configure(json!({"mode": "observe"}));
    let ran = explain(
        &stage,
        &["--path", "/validate"],
        &stage.token(json!({"aud": "https://other.svc/validate"})),
    );
    let checks = ran
        .stdout
        .lines()
        .filter(|line| line.contains(" expected "))
        .map(|line| line.split_whitespace().nth(1).unwrap());
    assert_eq!(
        checks.collect::<Vec<_>>().join(" "),
        "path route method token issuer key signature expiry start audience"
    );
    let evidence = [
        "expected  https://hook.demo.svc/validate",
        "received  https://other.svc/validate",
    ];
    assert_contains(&ran.stdout, &evidence);
    assert_contains(
        &ran.stdout,
        &[
            "refused: wrong_audience (401)",
            "rule: ",
            "fix: ",
            "The mode is observe",
        ],
    );
}

#[test]
fn it_names_the_caller_and_the_very_headers_that_the_webhook_gets() {
    let stage = Stage::default();
    let (proxy, token) = (stage.start(json!({})), stage.token(json!({})));
    assert_eq!(proxy.verdict(&stage.anonymous().token(&token)), "ok");
    let ran = explain(&stage, &["--path", "/validate"], &token);
    let shown = ran
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("  x-webhook-auth-")?.split_once(": "));
    assert_eq!(Value::from_iter(shown), json!(identity(&stage.seen())));

    let expired = explain(
        &stage,
        &["--path", "/validate"],
        &stage.token(json!({"exp": 1})),
    );
    for ran in [ran, expired] {
        assert_contains(&ran.stdout, &[&format!("caller: {SUBJECT}")]);
    }
}

#[test]
fn a_missing_attestation_comes_with_the_request_and_the_role_that_give_it() {
    let stage = Stage::default();
    stage.configure(json!({}));
    let ordinary = explain(
        &stage,
        &["--path", "/validate"],
        &stage.token(json!({"kubernetes.io": {"attestations": null}})),
    );
    assert_contains(
        &ordinary.stdout,
        &[
            "not_attested",
            "\"TokenRequest\"",
            "verbs: [attest]",
            "kube-system/serviceaccounts/webhook-auth/token",
        ],
    );

    stage.configure(
        json!({"routes": [{"path": "/validate", "configurations": ["mutating/defaults"]}]}),
    );
    let for_the_api = stage.token(json!({"aud": "api", "kubernetes.io": {"attestations": null}}));
    assert_contains(
        &explain(&stage, &["--path", "/validate"], &for_the_api).stdout,
        &[
            "an ordinary token",
            "MutatingWebhookConfiguration",
            r#""name": "defaults""#,
        ],
    );

    let draft = json!({"attestations": null, "attestationClaims": {"webhook-authentication.k8s.io/allowedAPIGroup": ["*"]}});
    let ran = explain(
        &stage,
        &["--path", "/validate"],
        &stage.token(json!({"kubernetes.io": draft})),
    );
    assert_contains(
        &ran.stdout,
        &["draft claim names", "attestationClaims -> attestations"],
    );
}

#[test]
fn the_token_request_has_the_hooks_audience_as_the_issuer_spells_it() {
    let stage = Stage::default();
    let long = format!("/any/{}", "a".repeat(600));
    let url = "https://hooks.example:443/x/";
    stage.configure(json!({"routes": [
        {"path": "/"}, {"path": "/validate"}, {"path": "/slash/"}, {"prefix": "/any"}, {"path": "/x", "audiences": [url]},
    ]}));
    let hook = |path: &str| format!("{ORIGIN}{path}");
    for (path, claimed, expected) in [
        (
            "/validate",
            json!("https://hook.demo.svc/validate"),
            hook("/validate"),
        ),
        (
            "/validate",
            json!(["api", hook("/validate")]),
            hook("/validate"),
        ),
        ("/validate", json!("\"]}\n`id`\u{1b}[2J"), hook("/validate")),
        ("/", json!("api"), hook("/")),
        ("/slash", json!(hook("/slash/")), hook("/slash/")),
        (&long, json!(hook(&long)), hook(&long)),
        ("/x", json!(url), url.into()),
    ] {
        let claims = json!({"aud": claimed, "sub": "system:serviceaccount:a:`id`", "kubernetes.io": {"attestations": null}});
        let shown = explain(&stage, &["--path", path], &stage.token(claims)).stdout;
        let advice = &shown[shown.find("If this caller").unwrap()..];
        let request: Value = serde_json::from_str(&advice[advice.find("\n{").unwrap()..]).unwrap();
        assert_eq!(request["spec"]["audiences"], json!([expected]));
        assert!(!advice.contains("`id`"), "{advice}");
    }
}

#[test]
fn a_token_is_taken_as_people_paste_it_and_never_shown() {
    let stage = Stage::default();
    let (config, token) = (stage.configure(json!({})), stage.token(json!({})));
    let from = |file: &str| {
        cli(
            &[
                "explain",
                "--config",
                &config,
                "--path",
                "/validate",
                "--token-file",
                file,
            ],
            "",
        )
    };
    for text in [
        format!("{token}\n"),
        format!("\u{feff}Bearer {token}\r\n"),
        format!("authorization: bearer {token}"),
    ] {
        assert_contains(
            &from(&stage.files.put("token", text)).succeeds(),
            &["would pass", "The body was not checked"],
        );
    }
    let mistake = from(&token);
    assert!(!mistake.stderr.contains("eyJ"));
    mistake.fails_with(&["takes the name of a file"]);
}

#[test]
fn outside_the_pod_it_takes_the_clusters_keys_from_a_file() {
    let stage = Stage::default();
    stage.configure(json!({"issuers": null, "serviceAccountDir": "absent"}));
    let token = stage.token(json!({}));
    assert_contains(
        &explain(&stage, &["--path", "/validate"], &token).stdout,
        &["keys_unavailable", "--cluster-keys"],
    );
    let keys = stage
        .files
        .put("keys.json", json!({"keys": [stage.key.jwk()]}).to_string());
    explain(
        &stage,
        &["--path", "/validate", "--cluster-keys", &keys],
        &token,
    )
    .succeeds();
}
