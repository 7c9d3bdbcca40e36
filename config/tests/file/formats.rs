//! Files as people save and paste them.

use std::time::Duration;

use crate::{BASE, parse, with};

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let json = r#"{"apiVersion": "webhook-auth-proxy/v1", "mode": "enforce", "listen": 8443,
	"tls": {"certFile": "\/certs\/tls.crt", "keyFile": "/certs/tls.key"}, "upstream": {"url": "http://127.0.0.1:8080/"},
	"origins": ["https://hook.demo.svc"], "routes": [{"path": "/validate/", "type": null}], "limits": null}"#;
    let variants = [
        BASE.replace('\n', "\r\n"),
        format!("\u{feff}---\n# a comment\n{BASE}\n\n"),
        format!("{BASE}---\n"),
        json.to_owned(),
        with("mode: Enforce"),
        with("listen: [':8443']"),
        with("origins: ['https://hook.demo.svc:443/']"),
        with(
            "limits:\nshutdown: {}\nissuers:\nclientCertificates: {}\nadmin:\nlog:\nforwardHeaders:",
        ),
        with(
            "limits: {maxBodySize: 33554432, maxBufferedSize: 64MiB, maxConversionSize: 6.7108864e+07, maxKeyAge: 23h59m60s}",
        ),
        with("shutdown: {delay: 5000ms, timeout: 0.5m}"),
    ];
    for variant in variants {
        assert_eq!(parse(&variant), parse(BASE), "{variant}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{BASE}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(parse(utf16), parse(BASE));
    assert_eq!(
        parse(with("shutdown: {timeout: 1m30s}"))
            .unwrap()
            .shutdown_timeout,
        Duration::from_secs(90)
    );
}

#[test]
fn a_no_break_space_is_named_whether_or_not_the_file_loads() {
    let advice = "no-break space on line 8.";
    let error = parse(with("routes:\n\u{a0} - path: /validate")).unwrap_err();
    assert!(error.contains(advice), "{error}");
    let config = parse(with("routes:\n  - path: /validate\u{a0}")).unwrap();
    assert!(config.warnings.concat().contains(advice), "{config:?}");
    let commented = format!("# a\u{a0}comment\n--- # and\u{a0}another\n{BASE}");
    assert_eq!(parse(commented), parse(BASE));
    for line_end in ["\n", "\r\n", "\r"] {
        let error = parse(["# a", "b:\u{a0}1", "c:\u{a0}2"].join(line_end)).unwrap_err();
        assert!(error.contains("on line 2, line 3."), "{error}");
    }
}
