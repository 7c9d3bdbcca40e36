//! `tls.directory`: the pair is found by its content.

use integration::*;

fn in_directory(volume: &Volume) -> Value {
    json!({"tls": {"certFile": null, "keyFile": null, "directory": volume.arg("")}})
}

#[test]
fn the_leaf_for_this_service_is_picked_from_a_crowded_secret() {
    let (stage, secret) = (Stage::default(), Volume::default());
    let issue = |name, adjust: fn(&mut rcgen::CertificateParams)| {
        stage
            .ca
            .issue_with(&[name], rcgen::KeyPair::generate().unwrap(), adjust)
            .unwrap()
    };
    secret.put_pair("a-ca", &stage.ca.pair());
    secret.put_pair("b-peer", &issue("peer.demo.svc", |_| {}));
    secret.put_pair(
        "z-old",
        &issue("hook.demo.svc", |params| {
            params.not_after = rcgen::date_time_ymd(2020, 1, 1)
        }),
    );
    secret.put_pair(
        "z-client",
        &issue("hook.demo.svc", |params| {
            params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ClientAuth]
        }),
    );
    secret.put("keystore.jks", [0xfe, 0xed, 0xfe, 0xed]);
    let leaf = issue("hook.demo.svc", |params| {
        params.not_after = rcgen::date_time_ymd(3000, 1, 1)
    });
    secret.put("public", stage.ca.pem() + &leaf.cert);
    secret.put("private", leaf.key);
    assert_eq!(
        stage.start(in_directory(&secret)).verdict(&stage.call()),
        "ok"
    );
    cli(&["check", "--config", &stage.files.arg("config.yaml")], "").succeeds();
}

#[test]
fn it_waits_for_the_pair_and_follows_it_to_other_names() {
    let (stage, secret) = (Stage::default(), Volume::default());
    let proxy = stage.launch(in_directory(&secret), &[]);
    let problem = || proxy.status()["reloadErrors"]["certificate"].to_string();
    assert_contains(&problem(), &["is empty so far"]);
    secret.put_pair("ca", &stage.ca.pair());
    eventually("it says that a CA is not enough", || {
        problem().contains("set tls.issueFor")
    });
    assert_eq!(proxy.admin("/readyz").status, 503);

    secret.put_pair("server", &stage.ca.issue(&["hook.demo.svc"]).unwrap());
    eventually("it serves", || {
        proxy.client.try_connect(proxy.address()).is_ok()
    });

    let next = Ca::new("next").unwrap();
    let renewed = next.issue(&["hook.demo.svc"]).unwrap();
    secret.put("server.crt", "");
    secret.put("both.pem", renewed.key + &renewed.cert);
    eventually("it serves the next", || {
        Client::new(&next.pem())
            .try_connect(proxy.address())
            .is_ok()
    });
}
