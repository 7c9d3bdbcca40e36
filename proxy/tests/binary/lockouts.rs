//! Telling a rightful caller that is refused from an impostor, and warning before that happens.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use integration::*;
use rcgen::{CertificateParams, KeyPair};
use rustls::version::{TLS12, TLS13};

use crate::{
    client_certificates::{connect, settings},
    connections::connect_from,
};

fn issue(ca: &Ca, name: &str, adjust: impl FnOnce(&mut CertificateParams)) -> Pair {
    ca.issue_with(&[name], KeyPair::generate().unwrap(), adjust)
        .unwrap()
}

fn expired(ca: &Ca, name: &str) -> Pair {
    issue(ca, name, |params| {
        params.not_after = rcgen::date_time_ymd(2020, 1, 1)
    })
}

fn verdict(stage: &Stage, proxy: &Proxy, pair: &Pair) -> String {
    connect(stage, proxy, pair)
        .send(&stage.anonymous())
        .verdict()
}

fn locked_out(proxy: &Proxy) -> Vec<Value> {
    proxy.status()["lockedOut"].as_array().unwrap().clone()
}

#[test]
fn the_expiry_of_an_accepted_certificate_shows_until_it_is_renewed() {
    let stage = Stage::default();
    let proxy = stage.start(settings());
    let expiry = |of: &str| {
        proxy.metric(
            "caller_certificate_expiry_timestamp_seconds",
            &[&format!("certificate=\"{of}\"")],
        )
    };
    let soon = SystemTime::now() + Duration::from_secs(86_400);
    let ending = |name| issue(&stage.ca, name, |params| params.not_after = soon.into());

    assert_eq!(
        verdict(&stage, &proxy, &ending("unlisted")),
        "subject_not_allowed"
    );
    assert_eq!(expiry("leaf"), 0.0);
    assert_eq!(verdict(&stage, &proxy, &ending("kube-apiserver")), "ok");
    assert_eq!(
        expiry("leaf"),
        soon.duration_since(UNIX_EPOCH).unwrap().as_secs() as f64
    );
    assert!(!proxy.status().to_string().contains("\"kube-apiserver\""));

    assert_eq!(
        verdict(
            &stage,
            &proxy,
            &stage.ca.issue(&["kube-apiserver"]).unwrap()
        ),
        "ok"
    );
    let year_4096 = rcgen::date_time_ymd(4096, 1, 1).unix_timestamp() as f64;
    assert_eq!([expiry("leaf"), expiry("ca")], [year_4096; 2]);
}

#[test]
fn an_expired_certificate_is_a_lockout_that_no_impostor_can_cause_or_hide() {
    let stage = Stage::default();
    let proxy = stage.start(settings());
    let impostors = || {
        for pair in [
            expired(&Ca::new("test CA").unwrap(), "kube-apiserver"),
            expired(&stage.ca, "unlisted"),
            stage.ca.issue(&["unlisted"]).unwrap(),
        ] {
            assert_ne!(verdict(&stage, &proxy, &pair), "ok");
        }
        assert_eq!(proxy.verdict(&stage.anonymous()), "missing_token");
    };
    impostors();
    assert!(locked_out(&proxy).is_empty());

    verdict(&stage, &proxy, &expired(&stage.ca, "kube-apiserver"));
    impostors();
    let [lockout] = locked_out(&proxy).try_into().unwrap();
    assert_eq!(
        lockout["received"],
        "a certificate that expired at 2020-01-01T00:00:00Z"
    );
    assert_eq!(
        lockout["certificate"],
        "CN=kube-apiserver, issued by CN=test CA"
    );
    assert_eq!(proxy.metric("callers_locked_out", &[]), 1.0);

    verdict(
        &stage,
        &proxy,
        &stage.ca.issue(&["kube-apiserver"]).unwrap(),
    );
    assert!(locked_out(&proxy).is_empty());
}

#[test]
fn a_certificate_that_was_accepted_is_known_again_when_the_settings_shut_it_out() {
    let stage = Stage::default();
    let proxy = stage.start(settings());
    let pair = stage.ca.issue(&["kube-apiserver"]).unwrap();
    stage
        .files
        .put("other.crt", Ca::new("other").unwrap().pem());
    for (change, reason) in [
        (json!(null), "missing_token"),
        (json!({"caFile": "other.crt"}), "untrusted_certificate"),
        (json!({"names": ["other"]}), "subject_not_allowed"),
    ] {
        stage.configure(settings());
        eventually("it passes", || verdict(&stage, &proxy, &pair) == "ok");
        assert!(locked_out(&proxy).is_empty());
        stage.configure(merged(settings(), json!({"clientCertificates": change})));
        eventually(reason, || verdict(&stage, &proxy, &pair) == reason);
        assert_eq!(locked_out(&proxy)[0]["reason"], reason);
    }
}

#[test]
fn a_stranger_does_not_overwrite_the_refusal_of_an_accepted_address() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    assert_eq!(proxy.send(&stage.call()).verdict(), "ok");
    proxy.send(&stage.anonymous());
    let elsewhere = connect_from([127, 0, 1, 1], proxy.address());
    let mut stranger = proxy.client.handshake(elsewhere).unwrap();
    stranger.send(&stage.anonymous());
    let refused = &proxy.status()["routes"][0]["wouldRefuse"];
    assert_eq!(
        [&refused[0]["peer"], &refused[1]["peer"]],
        ["127.0.0.1", "127.0.1.1"]
    );
}

#[test]
fn a_relayed_call_is_marked_and_does_not_overwrite_the_api_servers_own_refusal() {
    for was_accepted in [true, false] {
        let stage = Stage::default();
        let proxy = stage.start(json!({}));
        if was_accepted {
            assert_eq!(proxy.send(&stage.call()).verdict(), "ok");
        }
        let forwarded = || stage.anonymous().header("X-Forwarded-For", "10.0.0.7");
        let aggregated = forwarded().header("X-Remote-User", "system:apiserver");
        for call in [stage.anonymous(), aggregated, forwarded()] {
            assert_eq!(proxy.verdict(&call), "missing_token");
        }
        let refused = &proxy.status()["routes"][0]["wouldRefuse"];
        let entry = |index: usize| json!([refused[index]["relayed"], refused[index]["count"]]);
        assert_eq!([entry(0), entry(1)], [json!([false, 2]), json!([true, 1])]);
    }
}

#[test]
fn a_token_is_a_lockout_only_from_where_its_subject_was_accepted() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    let lockouts_after = |claims| {
        proxy.send(&stage.anonymous().token(&stage.token(claims)));
        locked_out(&proxy).len()
    };
    let elsewhere = "https://other.svc/validate";
    assert_eq!(lockouts_after(json!({"aud": elsewhere})), 0);
    assert_eq!(lockouts_after(json!({"aud": elsewhere, "exp": 1})), 0);
    assert_eq!(lockouts_after(json!({"exp": 1})), 0);
    assert_eq!(lockouts_after(json!({})), 0);

    let kept = stage.anonymous().token(&stage.token(json!({"exp": 1})));
    let other_pod = connect_from([127, 0, 1, 1], proxy.address());
    let mut impostor = proxy.client.handshake(other_pod).unwrap();
    assert_eq!(impostor.send(&kept).verdict(), "expired");
    assert!(locked_out(&proxy).is_empty());

    assert_eq!(lockouts_after(json!({"exp": 1})), 1);
    assert_eq!(lockouts_after(json!({})), 0);
    assert_eq!(lockouts_after(json!({"aud": elsewhere, "sub": "other"})), 0);
    assert_eq!(lockouts_after(json!({"aud": elsewhere})), 1);
}

#[test]
fn each_kind_of_untrusted_certificate_is_named_in_plain_words() {
    let stage = Stage::default();
    let proxy = stage.start(settings());
    let (name, command) = ("kube-apiserver", "`openssl req -x509 -key");
    let key = KeyPair::generate().unwrap();
    let self_signed = Pair {
        cert: CertificateParams::default()
            .self_signed(&key)
            .unwrap()
            .pem(),
        key: key.serialize_pem(),
    };
    let from = |ca| Ca::new(ca).unwrap().issue(&[name]).unwrap();
    let for_servers = issue(&stage.ca, name, |params| {
        params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    });
    let early = issue(&stage.ca, name, |params| {
        params.not_before = rcgen::date_time_ymd(3000, 1, 1)
    });
    for (pair, parts) in [
        (
            stage
                .ca
                .issue_v1(name, KeyPair::generate().unwrap())
                .unwrap(),
            ["X.509 v1", command],
        ),
        (Ca::new(name).unwrap().pair(), ["CA:TRUE", command]),
        (self_signed, ["self-signed", command]),
        (for_servers, ["lacks clientAuth", command]),
        (from("other"), ["from CN=other", "not in the CA file"]),
        (from("test CA"), ["from CN=test CA", "another key"]),
        (early, ["not valid until", "3000-01-01"]),
    ] {
        for version in [&TLS12, &TLS13] {
            let client = Client::with(&stage.ca.pem(), Some(&pair), &[version]);
            let answer = client
                .try_connect(proxy.address())
                .unwrap()
                .send(&stage.anonymous());
            assert_eq!(answer.verdict(), "untrusted_certificate");
            let status = proxy.status();
            assert_contains(
                status["routes"][0]["wouldRefuse"][0]["received"]
                    .as_str()
                    .unwrap(),
                &parts,
            );
        }
    }
}
