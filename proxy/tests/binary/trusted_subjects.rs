use integration::*;

use crate::forwarding::identity;

const GARDENER: &str = "system:serviceaccount:shoot:kube-apiserver";

#[test]
fn an_ordinary_token_passes_only_from_a_subject_that_its_own_issuer_lists() {
    let stage = Stage::default();
    let other_key = SigningKey::new(Algorithm::ES256).unwrap();
    stage
        .files
        .put("other.json", json!({"keys": [other_key.jwk()]}).to_string());
    let other_issuer = json!({"issuer": "https://other.example", "jwksFile": "other.json"});
    let own_issuer =
        json!({"issuer": stage.issuer.url, "caFile": "ca.crt", "trustedSubjects": [GARDENER]});
    let route =
        json!({"path": "/validate", "binding": "mutating", "configurations": ["mutating/x"]});
    let proxy = stage.start(json!({"issuers": [own_issuer, other_issuer], "routes": [route]}));
    eventually("both have keys", || proxy.metric("keys", &[]) == 2.0);

    let ordinary = json!({"sub": GARDENER, "kubernetes.io": {"attestations": null, "validatingwebhookconfiguration": null}});
    let claims = |patch| {
        merged(
            merged(stage.claims("/validate", "*"), ordinary.clone()),
            patch,
        )
    };
    let call = |patch| {
        stage
            .anonymous()
            .token(&stage.key.sign(&claims(patch)).unwrap())
    };
    let trusted = call(json!({}));
    assert_eq!(proxy.verdict(&trusted), "ok");
    let seen = identity(&stage.seen());
    assert_eq!([&seen["subject"], &seen["api-group"]], [GARDENER, "*"]);
    assert!(!seen.contains_key("configuration"));

    stage.assert_refused(&proxy, &call(json!({"sub": SUBJECT})), "not_attested");
    stage.assert_refused(
        &proxy,
        &call(json!({"aud": "https://other.svc"})),
        "wrong_audience",
    );
    stage.assert_refused(&proxy, &call(json!({"exp": 1})), "expired");
    let elsewhere = other_key
        .sign(&claims(json!({"iss": "https://other.example"})))
        .unwrap();
    stage.assert_refused(&proxy, &stage.anonymous().token(&elsewhere), "not_attested");
    let attested = json!({"attestations": {"admissionReviewAPIGroups": ["batch"]}, "mutatingwebhookconfiguration": {"name": "x"}});
    stage.assert_refused(
        &proxy,
        &call(json!({"kubernetes.io": attested})),
        "group_not_attested",
    );

    stage.configure(json!({}));
    eventually("a remembered token ends with the list", || {
        proxy.verdict(&trusted) == "not_attested"
    });
}
