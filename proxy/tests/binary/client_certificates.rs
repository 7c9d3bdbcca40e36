use integration::*;
use rustls::version::{TLS12, TLS13};

use crate::forwarding::identity;

pub(crate) fn settings() -> Value {
    json!({"clientCertificates": {"caFile": "ca.crt", "names": ["kube-apiserver", "aggregator"]}})
}

pub(crate) fn connect(stage: &Stage, proxy: &Proxy, pair: &Pair) -> Connection {
    Client::with(&stage.ca.pem(), Some(pair), rustls::ALL_VERSIONS)
        .try_connect(proxy.address())
        .unwrap()
}

pub(crate) fn untrusted(stage: &Stage) -> Vec<Pair> {
    let issue = |adjust: fn(&mut rcgen::CertificateParams)| {
        stage
            .ca
            .issue_with(
                &["kube-apiserver"],
                rcgen::KeyPair::generate().unwrap(),
                adjust,
            )
            .unwrap()
    };
    vec![
        Ca::new("test CA")
            .unwrap()
            .issue(&["kube-apiserver"])
            .unwrap(),
        issue(|params| params.not_after = rcgen::date_time_ymd(2020, 1, 1)),
        issue(|params| {
            params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth]
        }),
    ]
}

#[test]
fn a_listed_name_is_worth_every_group_and_skips_the_rules_about_tokens() {
    let stage = Stage::default();
    let route = json!({"path": "/validate", "binding": "mutating", "configurations": ["mutating/x"], "subjects": ["kube-apiserver"]});
    let proxy = stage.start(merged(settings(), json!({"routes": [route]})));
    let verdict = |name| {
        connect(&stage, &proxy, &stage.ca.issue(&[name]).unwrap())
            .send(&stage.anonymous())
            .verdict()
    };
    assert_eq!(verdict("kube-apiserver"), "ok");
    let expected = json!({"status": "verified", "subject": "kube-apiserver", "credential": "certificate", "api-group": "*"});
    assert_eq!(json!(identity(&stage.seen())), expected);
    assert_eq!(
        [verdict("system-node-1"), verdict("aggregator")],
        ["subject_not_allowed"; 2]
    );
    assert!(stage.webhook.take_requests().is_empty());
}

#[test]
fn a_foreign_expired_or_server_only_certificate_is_refused_with_a_reason() {
    let stage = Stage::default();
    let proxy = stage.start(settings());
    for pair in untrusted(&stage) {
        assert_eq!(
            connect(&stage, &proxy, &pair)
                .send(&stage.anonymous())
                .verdict(),
            "untrusted_certificate"
        );
    }
    assert!(stage.webhook.take_requests().is_empty());
}

#[test]
fn a_copied_certificate_without_its_key_is_worth_nothing() {
    let stage = Stage::default();
    let proxy = stage.start(settings());
    let real = stage.ca.issue(&["kube-apiserver"]).unwrap();
    let copied = Pair {
        key: stage.ca.issue(&["other"]).unwrap().key,
        ..real.clone()
    };
    for version in [&TLS12, &TLS13] {
        let send = |pair| {
            Client::with(&stage.ca.pem(), Some(pair), &[version])
                .try_connect(proxy.address())?
                .try_send(&stage.anonymous())
        };
        assert!(send(&copied).is_err());
        assert_eq!(send(&real).unwrap().verdict(), "ok");
        stage.seen();
    }
}

#[test]
fn a_chain_past_the_limit_is_dropped_with_its_cause() {
    let stage = Stage::default();
    let proxy = stage.start(settings());
    let leaf = stage.ca.issue(&["kube-apiserver"]).unwrap();
    let send = |extra: usize| {
        let pair = Pair {
            cert: leaf.cert.clone() + &stage.ca.pem().repeat(extra),
            ..leaf.clone()
        };
        Client::with(&stage.ca.pem(), Some(&pair), rustls::ALL_VERSIONS)
            .try_connect(proxy.address())?
            .try_send(&stage.anonymous())
    };
    assert_eq!(send(15).unwrap().verdict(), "ok");
    assert!(send(16).is_err());
    proxy
        .process
        .output_with("a client chain of 17 certificates");
}

#[test]
fn a_presented_token_decides() {
    let stage = Stage::default();
    let proxy = stage.start(settings());
    let mut trusted = connect(
        &stage,
        &proxy,
        &stage.ca.issue(&["kube-apiserver"]).unwrap(),
    );
    assert_eq!(
        trusted.send(&stage.call_as("/validate", "batch")).verdict(),
        "group_not_attested"
    );
    assert_eq!(
        connect(&stage, &proxy, &untrusted(&stage)[0])
            .send(&stage.call())
            .verdict(),
        "ok"
    );
    assert_eq!(identity(&stage.seen())["credential"], "token");
}

#[test]
fn with_no_issuers_only_certificates_count() {
    let stage = Stage::default();
    let proxy = stage.start(merged(settings(), json!({"issuers": [], "origins": null})));
    stage.assert_refused(&proxy, &stage.call(), "unknown_issuer");
    assert_eq!(
        connect(
            &stage,
            &proxy,
            &stage.ca.issue(&["kube-apiserver"]).unwrap()
        )
        .send(&stage.anonymous())
        .verdict(),
        "ok"
    );
}

#[test]
fn an_open_connection_follows_changes_of_the_setting_and_the_ca() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    let mut connection = connect(
        &stage,
        &proxy,
        &stage.ca.issue(&["kube-apiserver"]).unwrap(),
    );
    assert_eq!(
        connection.send(&stage.anonymous()).verdict(),
        "missing_token"
    );
    stage.files.put("clients.crt", stage.ca.pem());
    stage.configure(merged(
        settings(),
        json!({"clientCertificates": {"caFile": "clients.crt"}}),
    ));
    within(5, "the certificate counts", || {
        connection.send(&stage.anonymous()).verdict() == "ok"
    });
    stage
        .files
        .put("clients.crt", Ca::new("next").unwrap().pem());
    within(5, "the old CA is out", || {
        connection.send(&stage.anonymous()).verdict() == "untrusted_certificate"
    });
}
