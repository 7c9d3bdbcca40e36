use base64::{Engine, prelude::BASE64_STANDARD};
use integration::*;
use rcgen::KeyPair;

fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der
        .chunks(48)
        .map(|chunk| BASE64_STANDARD.encode(chunk))
        .collect();
    format!(
        "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
        lines.join("\n")
    )
}

/// The PKCS#1 or SEC1 key inside a PKCS#8 one.
fn inner_key(pair: &Pair) -> Vec<u8> {
    let pkcs8 = private_key(pair.key.as_bytes()).unwrap();
    let (_, parsed) = x509_parser::der_parser::parse_der(pkcs8.secret_der()).unwrap();
    parsed.as_sequence().unwrap()[2]
        .as_slice()
        .unwrap()
        .to_vec()
}

fn trusts(ca: &Ca, proxy: &Proxy) -> bool {
    Client::new(&ca.pem()).try_connect(proxy.address()).is_ok()
}

#[test]
fn pem_files_work_as_tools_and_people_save_them() {
    let stage = Stage::default();
    let issue = |algorithm| {
        stage
            .ca
            .issue_with(
                &["hook.demo.svc"],
                KeyPair::generate_for(algorithm).unwrap(),
                |_| {},
            )
            .unwrap()
    };
    let (rsa, ec) = (
        issue(&rcgen::PKCS_RSA_SHA256),
        issue(&rcgen::PKCS_ECDSA_P256_SHA256),
    );
    let sec1 = pem("EC PRIVATE KEY", &inner_key(&ec));
    let parameters = pem("EC PARAMETERS", &[6, 8, 42, 134, 72, 206, 61, 3, 1, 7]);
    let both = |edit: &dyn Fn(&str) -> String| Pair {
        cert: edit(&ec.cert),
        key: edit(&ec.key),
    };
    let pairs = [
        issue(&rcgen::PKCS_ED25519),
        issue(&rcgen::PKCS_ECDSA_P384_SHA384),
        Pair {
            key: pem("RSA PRIVATE KEY", &inner_key(&rsa)),
            ..rsa.clone()
        },
        rsa,
        Pair {
            key: format!("{parameters}{sec1}"),
            ..ec.clone()
        },
        Pair {
            key: sec1,
            ..ec.clone()
        },
        Pair {
            cert: ec.cert.clone() + &stage.ca.pem(),
            ..ec.clone()
        },
        both(&|_| ec.key.clone() + &ec.cert),
        both(&|text| format!("Bag Attributes\n    friendlyName: hook\n{text}\nthe end")),
        both(&|text| format!("\u{feff}{}", text.replace('\n', "\r\n"))),
        both(&|text| format!("    {}", text.replace('\n', "\n    "))),
    ];
    for pair in pairs {
        stage.files.put_pair("tls", &pair);
        assert_eq!(stage.start(json!({})).verdict(&stage.call()), "ok");
    }
}

#[test]
fn a_key_is_read_by_its_content_whatever_its_label() {
    let stage = Stage::default();
    let inner = stage
        .ca
        .issue(&["inner.svc"])
        .unwrap()
        .server_config(Some(&stage.ca));
    let webhook = block_on(Webhook::start("127.0.0.1:0", Some(inner.unwrap()))).unwrap();
    let upstream = json!({
        "url": format!("https://127.0.0.1:{}", webhook.server.port),
        "verify": "none",
        "clientCertFile": "tls.crt",
        "clientKeyFile": "tls.key",
    });
    let mislabel = |pair: &Pair, label: &str, der: &[u8]| {
        let key = pem("EC PARAMETERS", &[6, 8, 42, 134, 72, 206, 61, 3, 1, 7]) + &pem(label, der);
        stage.files.put_pair(
            "tls",
            &Pair {
                key,
                ..pair.clone()
            },
        );
    };
    let pkcs8 = |pair: &Pair| KeyPair::from_pem(&pair.key).unwrap().serialize_der();

    for algorithm in [&rcgen::PKCS_RSA_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256] {
        let key = KeyPair::generate_for(algorithm).unwrap();
        let pair = stage
            .ca
            .issue_with(&["hook.demo.svc"], key, |_| {})
            .unwrap();
        for (label, der) in [
            ("PRIVATE KEY", inner_key(&pair)),
            ("RSA PRIVATE KEY", pkcs8(&pair)),
        ] {
            mislabel(&pair, label, &der);
            assert_eq!(
                stage
                    .start(json!({"upstream": upstream}))
                    .verdict(&stage.call()),
                "ok"
            );
        }
    }
    let ca = stage.ca.pair();
    for (label, der) in [
        ("RSA PRIVATE KEY", inner_key(&ca)),
        ("EC PRIVATE KEY", pkcs8(&ca)),
    ] {
        mislabel(&ca, label, &der);
        let proxy = stage.start(json!({"tls": {"issueFor": ["hook.demo.svc"]}}));
        assert_eq!(proxy.verdict(&stage.call()), "ok");
    }
}

#[test]
fn a_v1_certificate_is_served() {
    let (behind, front) = (Stage::default(), Stage::default());
    let pair = behind
        .ca
        .issue_v1("hook.demo.svc", KeyPair::generate().unwrap())
        .unwrap();
    let (_, parsed) = x509_parser::pem::parse_x509_pem(pair.cert.as_bytes()).unwrap();
    assert_eq!(parsed.parse_x509().unwrap().version().0, 0);
    behind.files.put_pair("tls", &pair);
    let served = behind.start(json!({}));
    // The harness's client cannot read v1, so a second proxy pins the certificate.
    front.files.put("pin.crt", &pair.cert);
    let url = format!("https://{}", served.address());
    let proxy = front.start(json!({"upstream": {"url": url, "pinnedCertFile": "pin.crt"}}));
    assert_eq!(proxy.send(&Call::new("GET", "/healthz")).status, 200);
    behind.seen();
}

#[test]
fn unusable_pem_files_are_named_with_the_fix() {
    let stage = Stage::default();
    let (pair, other) = (
        stage.ca.issue(&["a"]).unwrap(),
        stage.ca.issue(&["b"]).unwrap(),
    );
    for (cert, key, error) in [
        (
            &pair.cert[..200],
            &pair.key[..],
            "tls.crt: a PEM block is cut short",
        ),
        (
            &pair.key,
            &pair.key,
            "tls.crt: it has no PEM block of type CERTIFICATE",
        ),
        (
            &pair.cert,
            &pair.cert,
            "tls.key: it has no whole PKCS#1, SEC1 or PKCS#8 key",
        ),
        (
            &pair.cert,
            &pem("ENCRYPTED PRIVATE KEY", &[1]),
            "Decrypt it",
        ),
        (&pair.cert, &other.key, "Use a matching pair"),
    ] {
        stage.files.put_pair(
            "tls",
            &Pair {
                cert: cert.into(),
                key: key.into(),
            },
        );
        cli(&["check", "--config", &stage.configure(json!({}))], "").fails_with(&[error]);
    }
}

#[test]
fn without_a_certificate_it_serves_probes_and_waits() {
    let stage = Stage::default();
    stage.files.put_pair(
        "empty",
        &Pair {
            cert: String::new(),
            key: String::new(),
        },
    );
    for stem in ["absent", "empty"] {
        let proxy = stage.launch(
            json!({"tls": {"certFile": format!("{stem}.crt"), "keyFile": format!("{stem}.key")}}),
            &[],
        );
        assert_eq!(proxy.admin("/livez").status, 200);
        let readiness = proxy.admin("/readyz");
        assert!(
            readiness.status == 503 && readiness.body.contains("certificate"),
            "{readiness:?}"
        );
        let kubelet = reqwest::Client::builder()
            .no_proxy()
            .tls_danger_accept_invalid_certs(true)
            .build()
            .unwrap();
        let probe = block_on(async {
            kubelet
                .get(format!("https://{}/healthz", proxy.address()))
                .send()
                .await
        });
        assert_eq!(probe.unwrap().status(), 200);

        stage
            .files
            .put_pair(stem, &stage.ca.issue(&["hook.demo.svc"]).unwrap());
        within(5, "it is ready", || proxy.admin("/readyz").status == 200);
        assert_eq!(proxy.verdict(&stage.call()), "ok");
    }
}

#[test]
fn it_issues_its_own_leaf_and_bridges_a_change_of_ca() {
    let stage = Stage::default();
    let (next, unrelated) = (Ca::new("test CA").unwrap(), Ca::new("test CA").unwrap());
    stage.files.put_pair("tls", &stage.ca.pair());
    let proxy = stage.start(json!({"tls": {"issueFor": ["hook.demo.svc"]}}));
    assert_eq!(proxy.verdict(&stage.call()), "ok");
    assert!(!trusts(&next, &proxy));
    stage.files.put_pair("tls", &next.pair());
    within(5, "the new CA is served", || trusts(&next, &proxy));
    assert!(trusts(&stage.ca, &proxy) && !trusts(&unrelated, &proxy));
}

#[test]
fn a_leaf_cannot_issue() {
    let stage = Stage::default();
    let config = stage.configure(json!({"tls": {"issueFor": ["hook.demo.svc"]}}));
    cli(&["check", "--config", &config], "").fails_with(&["needs a CA", "Remove issueFor"]);
}

#[test]
fn min_version_keeps_out_tls_1_2() {
    let stage = Stage::default();
    let old = Client::with(&stage.ca.pem(), None, &[&rustls::version::TLS12]);
    assert!(old.try_connect(stage.start(json!({})).address()).is_ok());
    assert!(
        old.try_connect(stage.start(json!({"tls": {"minVersion": 1.3}})).address())
            .is_err()
    );
}

#[test]
fn the_overlap_outlasts_a_failed_read_and_another_change_of_ca() {
    let stage = Stage::default();
    let [second, third] = ["second", "third"].map(|name| Ca::new(name).unwrap());
    stage.files.put_pair("tls", &stage.ca.pair());
    let proxy = stage.start(json!({"tls": {"issueFor": ["hook.demo.svc"]}}));
    stage.files.put_pair("tls", &second.pair());
    eventually("the second CA is served", || trusts(&second, &proxy));

    let is_failing = || proxy.status()["reloadErrors"]["certificate"].is_string();
    stage.files.put("tls.key", "");
    eventually("the read fails", is_failing);
    stage.files.put_pair("tls", &second.pair());
    eventually("the read works", || !is_failing());
    assert!(trusts(&stage.ca, &proxy) && trusts(&second, &proxy));

    stage.files.put_pair("tls", &third.pair());
    eventually("the third CA is served", || trusts(&third, &proxy));
    assert!(trusts(&stage.ca, &proxy) && trusts(&second, &proxy));
}

#[test]
fn a_late_certificate_is_no_error_but_a_lost_one_is() {
    let stage = Stage::default();
    let proxy = stage.launch(
        json!({"tls": {"certFile": "late.crt", "keyFile": "late.key"}}),
        &[],
    );
    let waiting = || proxy.await_logged("not there yet; waiting for it");
    assert_eq!(waiting()[0]["component"], "certificate");
    let empty = Pair {
        cert: String::new(),
        key: String::new(),
    };
    stage.files.put_pair("late", &empty);
    eventually("the empty files are seen", || waiting().len() >= 2);
    stage
        .files
        .put_pair("late", &stage.ca.issue(&["hook.demo.svc"]).unwrap());
    proxy.await_logged("reloaded");
    assert!(!proxy.process.output().contains("ERROR"));

    stage.files.put_pair("late", &empty);
    let lost = proxy.await_logged("cannot load; the last good one, if any, stays in force");
    assert_eq!(lost[0]["level"], "ERROR");
}
