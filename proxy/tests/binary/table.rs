//! The refusal table: calls that `serve` and `explain` must both judge, each with its exact verdict.

use integration::*;

pub(crate) struct Case {
    pub name: &'static str,
    pub call: Call,
    pub verdict: &'static str,
}

pub(crate) fn settings(stage: &Stage) -> Value {
    json!({
        "routes": [
            {"path": "/validate"},
            {"path": "/mutate", "binding": "mutating"},
            {"prefix": "/policy"},
            {"path": "/policy/admin", "subjects": ["system:serviceaccount:demo:admin"]},
            {"prefix": "/policy/own", "configurations": ["validating/other"]},
            {"path": "/foreign", "issuers": ["https://down.example"]},
            {"path": "/named", "audiences": ["https://elsewhere.example:8443/x"]},
            {"path": "/convert", "type": "conversion"},
            {"path": "/healthz", "type": "probe"},
        ],
        "issuers": [
            {"issuer": stage.issuer.url, "caFile": "ca.crt"},
            {"issuer": "https://down.example", "jwksFile": "absent.json"},
        ],
        "subresourceKinds": [{"subresource": "deployments/backup", "group": "storage.example", "kind": "Backup"}],
        "limits": {"maxBodySize": "64Ki", "maxConversionSize": "128Ki"},
    })
}

pub(crate) fn cases(stage: &Stage) -> Vec<Case> {
    let all = [
        paths(stage),
        tokens(stage),
        claims(stage),
        bodies(stage),
        groups(stage),
        exemptions(stage),
    ]
    .concat();
    all.into_iter()
        .map(|(name, call, verdict)| Case {
            name,
            call,
            verdict,
        })
        .collect()
}

type Row = (&'static str, Call, &'static str);

fn paths(stage: &Stage) -> Vec<Row> {
    let at = |path| stage.call_as(path, "*");
    vec![
        ("the API server", stage.call(), "ok"),
        (
            "an encoded path",
            stage.call().target("/%76alidate?timeout=10s"),
            "ok",
        ),
        ("a prefix itself", at("/policy"), "ok"),
        ("under a prefix", at("/policy/a:b=c/d%20e"), "ok"),
        ("beside a prefix", at("/policyx"), "no_route"),
        ("under an exact path", at("/validate/more"), "no_route"),
        ("two slashes", at("/policy//admin"), "bad_path"),
        ("an encoded slash", at("/policy%2Fadmin"), "bad_path"),
        ("a dot segment", at("/policy/x/../admin"), "bad_path"),
        (
            "an encoded dot segment",
            at("/policy/x/%2e%2E/admin"),
            "bad_path",
        ),
        (
            "a dot segment with parameters",
            at("/policy/x/..;/admin"),
            "bad_path",
        ),
        ("an encoded backslash", at("/policy/x%5Cy"), "bad_path"),
        ("an encoded NUL", at("/policy/admin%00"), "bad_path"),
        ("a broken escape", at("/policy/%zz"), "bad_path"),
        (
            "GET on a hook",
            Call {
                method: "GET".into(),
                ..stage.call()
            },
            "method_not_allowed",
        ),
        (
            "an exact path beats a prefix",
            at("/policy/admin"),
            "subject_not_allowed",
        ),
        (
            "a final slash leads to no laxer route",
            at("/policy/admin/"),
            "subject_not_allowed",
        ),
        (
            "nor does an encoding",
            at("/policy/%61dmin"),
            "subject_not_allowed",
        ),
        ("nor does letter case", at("/policy/ADMIN"), "bad_path"),
        ("nor do parameters", at("/policy/admin;x"), "bad_path"),
        (
            "nor do parameters in a prefix",
            at("/policy/;x/own;y/z"),
            "bad_path",
        ),
        (
            "capitals and parameters elsewhere",
            at("/policy/Admins;x"),
            "ok",
        ),
        (
            "the longest prefix wins",
            at("/policy/own/x"),
            "configuration_not_allowed",
        ),
        (
            "another issuer's route",
            at("/foreign"),
            "issuer_not_allowed",
        ),
        (
            "a validating token on a mutating route",
            at("/mutate"),
            "wrong_binding",
        ),
        (
            "audiences replace the derived one",
            at("/named"),
            "wrong_audience",
        ),
        (
            "a listed audience",
            stage
                .anonymous()
                .target("/named")
                .token(&stage.token(json!({"aud": "https://elsewhere.example:8443/x/"}))),
            "ok",
        ),
    ]
}

fn tokens(stage: &Stage) -> Vec<Row> {
    let with = |token: &str| stage.anonymous().token(token);
    let claims = stage.claims("/validate", "*").to_string();
    let header = |patch| {
        with(
            &stage
                .key
                .sign_text(&merged(stage.key.header(), patch).to_string(), &claims)
                .unwrap(),
        )
    };
    let payload = |text: &str| {
        with(
            &stage
                .key
                .sign_text(&stage.key.header().to_string(), text)
                .unwrap(),
        )
    };
    let stranger = SigningKey::new(Algorithm::ES256).unwrap();
    let valid = stage.token(json!({}));
    vec![
        ("no token", stage.anonymous(), "missing_token"),
        (
            "a forged identity",
            stage
                .anonymous()
                .header("X-Webhook-Auth-Status", "verified"),
            "missing_token",
        ),
        ("not a JWT", with("hello"), "malformed_token"),
        ("four parts", with(&format!("{valid}.x")), "malformed_token"),
        (
            "an unknown crit",
            header(json!({"crit": ["exp"]})),
            "malformed_token",
        ),
        (
            "a claim twice",
            payload(&claims.replacen('{', r#"{"sub":"other","#, 1)),
            "malformed_token",
        ),
        ("claims in a list", payload("[]"), "malformed_token"),
        (
            "typ from an external signer",
            header(json!({"typ": "JWT"})),
            "ok",
        ),
        ("alg none", header(json!({"alg": "none"})), "bad_signature"),
        (
            "alg HS256",
            header(json!({"alg": "HS256"})),
            "bad_signature",
        ),
        (
            "no signature",
            with(&format!("{}.", valid.rsplit_once('.').unwrap().0)),
            "bad_signature",
        ),
        (
            "another key under a known kid",
            with(
                &stranger
                    .sign_text(&stage.key.header().to_string(), &claims)
                    .unwrap(),
            ),
            "bad_signature",
        ),
        (
            "an unknown key",
            stage.call_signed_by(&stranger),
            "unknown_key",
        ),
        ("no kid", header(json!({"kid": null})), "unknown_key"),
    ]
}

fn claims(stage: &Stage) -> Vec<Row> {
    let with = |patch| stage.anonymous().token(&stage.token(patch));
    let private = |patch| with(json!({"kubernetes.io": patch}));
    let now = stage.claims("/", "*")["iat"].as_i64().unwrap();
    vec![
        ("no iss", with(json!({"iss": null})), "malformed_token"),
        ("no aud", with(json!({"aud": null})), "malformed_token"),
        ("no exp", with(json!({"exp": null})), "malformed_token"),
        (
            "unknown claims",
            with(json!({"tomorrow": {"x": [1]}})),
            "ok",
        ),
        (
            "an unknown issuer",
            with(json!({"iss": "https://other.example"})),
            "unknown_issuer",
        ),
        (
            "an issuer with a final slash",
            with(json!({"iss": format!("{}/", stage.issuer.url)})),
            "unknown_issuer",
        ),
        (
            "one issuer's key under another's name",
            with(json!({"iss": "https://down.example"})),
            "keys_unavailable",
        ),
        ("expired", with(json!({"exp": now - 61})), "expired"),
        (
            "expired in the far past",
            with(json!({"exp": -1e300})),
            "expired",
        ),
        (
            "expired within the leeway",
            with(json!({"exp": now - 1})),
            "ok",
        ),
        ("early", with(json!({"nbf": now + 300})), "not_yet_valid"),
        (
            "early by aeons",
            with(json!({"nbf": 1e300})),
            "not_yet_valid",
        ),
        (
            "early within the leeway",
            with(json!({"nbf": now + 50})),
            "ok",
        ),
        (
            "another path",
            with(json!({"aud": [format!("{ORIGIN}/mutate")]})),
            "wrong_audience",
        ),
        (
            "the origin alone",
            with(json!({"aud": [ORIGIN]})),
            "wrong_audience",
        ),
        (
            "another port",
            with(json!({"aud": ["https://hook.demo.svc:4430/validate"]})),
            "wrong_audience",
        ),
        (
            "an audience that only Host names",
            with(json!({"aud": ["https://evil.svc/validate"]})).header("Host", "evil.svc"),
            "wrong_audience",
        ),
        ("no audiences", with(json!({"aud": []})), "wrong_audience"),
        (
            "a plain string, without :443",
            with(json!({"aud": "https://hook.demo.svc/validate/"})),
            "ok",
        ),
        (
            "one audience of several",
            with(json!({"aud": ["x", format!("{ORIGIN}/validate")]})),
            "ok",
        ),
        (
            "an ordinary token",
            private(json!({"attestations": null, "validatingwebhookconfiguration": null})),
            "not_attested",
        ),
        (
            "an empty attestation",
            private(json!({"attestations": {"admissionReviewAPIGroups": []}})),
            "not_attested",
        ),
        (
            "an attested core group",
            private(json!({"attestations": {"admissionReviewAPIGroups": [""]}})),
            "not_attested",
        ),
        (
            "no binding",
            private(json!({"validatingwebhookconfiguration": null})),
            "wrong_binding",
        ),
        (
            "two bindings",
            private(json!({"mutatingwebhookconfiguration": {"name": "demo"}})),
            "wrong_binding",
        ),
        (
            "a binding with no name",
            private(json!({"validatingwebhookconfiguration": {"name": null}})),
            "wrong_binding",
        ),
    ]
}

fn bodies(stage: &Stage) -> Vec<Row> {
    let valid = review("apps", "Deployment").to_string();
    let body = |bytes: &[u8]| stage.call().body(bytes);
    let edited = |from, to: &str| body(valid.replacen(from, to, 1).as_bytes());
    let (before, after) = valid.split_once("deployer").unwrap();
    // The review and its request are two levels already.
    let nested = |levels: usize| {
        let (open, close) = ("[".repeat(levels - 2), "]".repeat(levels - 2));
        edited(r#""name""#, &format!(r#""deep":{open}{close},"name""#))
    };
    vec![
        ("v1beta1", edited("k8s.io/v1", "k8s.io/v1beta1"), "ok"),
        ("as deep as Go reads", nested(10_000), "ok"),
        ("deeper than Go reads", nested(10_001), "malformed_review"),
        (
            "odd keys inside an object, under *",
            edited(r#""metadata""#, r#""Kind":1,"kind":2,"metadata""#),
            "ok",
        ),
        (
            "too large",
            body(review_of_size(70_000).as_bytes()),
            "body_too_large",
        ),
        (
            "too large, in chunks",
            body(review_of_size(70_000).as_bytes()).chunked(),
            "body_too_large",
        ),
        ("empty", body(b""), "malformed_review"),
        ("null", body(b"null"), "malformed_review"),
        ("YAML", body(b"kind: AdmissionReview"), "malformed_review"),
        (
            "a byte-order mark",
            body(format!("\u{feff}{valid}").as_bytes()),
            "malformed_review",
        ),
        (
            "two documents",
            body(format!("{valid}{valid}").as_bytes()),
            "malformed_review",
        ),
        (
            "bad UTF-8 in a skipped string",
            body(&[before.as_bytes(), &[0xFF], after.as_bytes()].concat()),
            "ok",
        ),
        (
            "another version",
            edited("k8s.io/v1", "k8s.io/v2"),
            "malformed_review",
        ),
        (
            "no request",
            edited(r#""request""#, r#""other""#),
            "malformed_review",
        ),
        (
            "a list for an object",
            edited(r#""resource":{"#, r#""resource":["apps"],"x":{"#),
            "malformed_review",
        ),
        (
            "a key twice",
            edited(r#""group""#, r#""group":"batch","group""#),
            "malformed_review",
        ),
        (
            "a key twice, once escaped",
            edited(r#""group""#, r#""\u0067roup":"batch","group""#),
            "malformed_review",
        ),
        (
            "an unknown key twice",
            edited(r#""name""#, r#""x":1,"x":2,"name""#),
            "malformed_review",
        ),
        (
            "a key in capitals",
            edited(r#""group""#, r#""GROUP":"batch","group""#),
            "malformed_review",
        ),
        (
            "a key with a long s",
            edited(r#""name""#, "\"re\u{17f}ource\":{},\"name\""),
            "malformed_review",
        ),
        (
            "a key with a Kelvin sign",
            edited(r#""name""#, "\"\u{212a}ind\":{},\"name\""),
            "malformed_review",
        ),
        (
            "a conversion on a hook",
            body(conversion_review(json!([])).to_string().as_bytes()),
            "malformed_review",
        ),
    ]
}

fn groups(stage: &Stage) -> Vec<Row> {
    let apps = |patch| {
        stage
            .call_as("/validate", "apps")
            .body(merged(review("apps", "Deployment"), json!({"request": patch})).to_string())
    };
    let foreign = |subresource: &str, group: &str, kind: &str| {
        let named = json!({"group": group, "kind": kind});
        let object = json!({"apiVersion": format!("{group}/v1"), "kind": kind});
        apps(
            json!({"subResource": subresource, "requestSubResource": subresource, "kind": named, "requestKind": named, "object": object}),
        )
    };
    let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"});
    vec![
        ("its own group", apps(json!({})), "ok"),
        (
            "a delete",
            apps(
                json!({"object": null, "oldObject": {"apiVersion": "apps/v1", "kind": "Deployment"}}),
            ),
            "ok",
        ),
        ("a scale", foreign("scale", "autoscaling", "Scale"), "ok"),
        (
            "a user's subresource kind",
            foreign("backup", "storage.example", "Backup"),
            "ok",
        ),
        (
            "* covers the core group",
            stage.call().body(review("", "Pod").to_string()),
            "ok",
        ),
        (
            "another group",
            stage.call_as("/validate", "batch"),
            "group_not_attested",
        ),
        (
            "a missing group is the core group",
            apps(json!({"resource": {"group": null}})),
            "group_not_attested",
        ),
        (
            "a foreign kind",
            apps(json!({"kind": {"group": "networking.k8s.io"}})),
            "group_not_attested",
        ),
        (
            "a foreign requestKind",
            apps(json!({"requestKind": {"group": "batch"}})),
            "group_not_attested",
        ),
        (
            "a foreign requestResource",
            apps(json!({"requestResource": {"group": "batch"}})),
            "group_not_attested",
        ),
        (
            "a Scale under another subresource",
            foreign("status", "autoscaling", "Scale"),
            "group_not_attested",
        ),
        (
            "an Eviction of a Deployment",
            foreign("eviction", "policy", "Eviction"),
            "group_not_attested",
        ),
        (
            "a smuggled object",
            apps(json!({"object": ingress})),
            "kind_mismatch",
        ),
        (
            "a smuggled old object",
            apps(json!({"oldObject": ingress})),
            "kind_mismatch",
        ),
        (
            "an object of no kind",
            apps(json!({"object": {"kind": null}})),
            "kind_mismatch",
        ),
        (
            "an object of two kinds",
            apps(json!({"object": {"KIND": "Ingress"}})),
            "malformed_review",
        ),
    ]
}

fn exemptions(stage: &Stage) -> Vec<Row> {
    let convert = |patch| {
        Call::post(
            "/convert",
            merged(conversion_review(json!([{"kind": "Widget"}])), patch),
        )
    };
    vec![
        ("a probe", Call::new("GET", "/healthz?verbose"), "ok"),
        (
            "a review on a probe",
            stage.anonymous().target("/healthz"),
            "method_not_allowed",
        ),
        (
            "a GET with a review",
            Call {
                method: "GET".into(),
                ..stage.anonymous().target("/healthz")
            },
            "body_too_large",
        ),
        (
            "a GET with a chunked review",
            Call {
                method: "GET".into(),
                ..stage.anonymous().target("/healthz").chunked()
            },
            "body_too_large",
        ),
        (
            "a conversion",
            convert(json!({"response": {"uid": ""}})),
            "ok",
        ),
        (
            "a conversion above the review limit",
            Call::post("/convert", conversion_review(json!(["x".repeat(100_000)]))),
            "ok",
        ),
        (
            "a conversion above its own limit",
            Call::post("/convert", conversion_review(json!(["x".repeat(140_000)]))),
            "body_too_large",
        ),
        (
            "a review on a conversion route",
            stage.anonymous().target("/convert"),
            "malformed_review",
        ),
        (
            "a review dressed as a conversion",
            convert(json!({"request": {"object": {}}})),
            "malformed_review",
        ),
        (
            "a review beside a conversion",
            convert(json!({"input": review("apps", "Deployment")})),
            "malformed_review",
        ),
        (
            "a GET on a conversion route",
            Call::new("GET", "/convert"),
            "method_not_allowed",
        ),
    ]
}
