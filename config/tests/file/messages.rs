//! The error or warning for each wrong setting.

use crate::{parse, with};

#[test]
fn an_unknown_key_shows_its_line_and_the_near_match() {
    let error = parse(with("routes:\n  - path: /validate\n    subject: [a]")).unwrap_err();
    for part in ["line 9", "subject: [a]", "Did you mean `subjects`?"] {
        assert!(error.contains(part), "{part} is not in {error}");
    }
}

#[test]
fn each_error_states_the_rule_or_the_fix() {
    let errors = [
        (
            "apiVersion: v2",
            "Write `apiVersion: webhook-auth-proxy/v1`",
        ),
        ("mode:", "mode: this is required"),
        ("mode: audit", "Write one of: enforce, observe"),
        ("mode: enforce\nmode: observe", "duplicate"),
        ("listen: example.com:1", "Write :8443"),
        ("listen: :99999", "is not an address"),
        ("listen: :8080", "the proxy would call itself"),
        ("listen: :9790", "admin.listen: `listen` has port 9790 too"),
        ("tls: {certFile: a}", "Write both certFile and keyFile"),
        (
            "tls: {secret: other/name}",
            "the namespace is the pod's own",
        ),
        ("tls: {secret: a, issueFor: []}", "one or more DNS names"),
        (
            "upstream: {url: 'localhost:8080'}",
            "Write http://HOST:PORT",
        ),
        (
            "upstream: {url: 'http://Bücher:8080'}",
            "Write http://HOST:PORT",
        ),
        (
            "issuers: [{issuer: 'https://Bücher.example'}]",
            "in its xn-- form",
        ),
        (
            "upstream: {url: 'http://127.0.0.1:8080/validate'}",
            "each call keeps its own path",
        ),
        (
            "upstream: {url: 'https://127.0.0.1:9443'}",
            "exactly one way to trust",
        ),
        (
            "upstream: {url: 'https://hook.example', verify: none}",
            "legal only for a loopback url",
        ),
        (
            "upstream: {url: 'https://127.0.0.1.example', verify: none}",
            "legal only for a loopback url",
        ),
        (
            "upstream: {url: 'http://127.0.0.1:1', caFile: a}",
            "need an https:// url",
        ),
        (
            "upstream: {url: 'https://[::1]:1', verify: none, clientKeyFile: a}",
            "Write both or neither",
        ),
        ("origins: []", "has no audience to expect"),
        ("origins: [hook.demo.svc]", "is not an https origin"),
        (
            "origins: ['https://hook.demo.svc/validate']",
            "the request's path is added to it",
        ),
        ("routes: []", "without a route"),
        (
            "routes: [{path: /a, prefix: /a}]",
            "exactly one of `path` and `prefix`",
        ),
        ("routes: [{path: validate}]", "does not start with /"),
        ("routes: [{path: /a/*}]", "use `prefix`"),
        (
            "routes: [{path: /a}, {path: /a/, type: conversion}]",
            "has a route already",
        ),
        (
            "routes: [{path: /a, mode: observe}]",
            "unknown field `mode`",
        ),
        (
            "routes: [{prefix: /a, type: probe}]",
            "cannot have a prefix",
        ),
        (
            "routes: [{prefix: /a, type: conversion}]",
            "cannot have a prefix",
        ),
        (
            "routes: [{path: /a, type: probe, subjects: [a]}]",
            "takes no credential",
        ),
        (
            "routes: [{path: /a, subjects: []}]",
            "routes[0].subjects: an allow-list cannot be empty",
        ),
        (
            "routes: [{path: /a, subjects: null}]",
            "routes[0].subjects: an allow-list cannot be empty",
        ),
        (
            "routes:\n- path: /a\n  configurations:",
            "routes[0].configurations: an allow-list cannot be empty",
        ),
        (
            "routes: [{path: /a, issuers: ['']}]",
            "routes[0].issuers: an allow-list cannot be empty",
        ),
        (
            "routes: [{path: /a, audiences: []}]",
            "routes[0].audiences: an allow-list cannot be empty",
        ),
        (
            "routes: [{path: /a, configurations: [demo]}]",
            "Write validating/NAME or mutating/NAME",
        ),
        (
            "issuers: [{issuer: 'http://issuer.example'}]",
            "only loopback may use plain HTTP",
        ),
        (
            "issuers: [{issuer: a, jwksUrl: 'http://127.0.0.1@keys.example/'}]",
            "a password in a URL",
        ),
        (
            "issuers: [{issuer: a, jwksUrl: 'https://a/', jwksFile: a}]",
            "keys have one source",
        ),
        ("issuers: [{cluster: true, issuer: a}]", "stands alone"),
        (
            "issuers: [{cluster: true}, {cluster: true}]",
            "listed twice",
        ),
        (
            "clientCertificates: {caFile: a}",
            "clientCertificates.names: this is required",
        ),
        (
            "clientCertificates: {caFile: a, names: []}",
            "an allow-list cannot be empty",
        ),
        ("forwardHeaders: [Proxy-Authorization]", "frames afresh"),
        (
            "forwardHeaders: [X_Webhook_Auth_Subject]",
            "a forged identity",
        ),
        ("forwardHeaders: [Content-Encoding]", "frames afresh"),
        ("limits: {maxBodySize: 32m}", "Write it like 32Mi"),
        (
            "limits: {maxBufferedSize: 1Mi}",
            "must hold one whole review",
        ),
        ("limits: {maxKeyAge: 30}", "Give it a unit"),
        ("limits: {bodyTimeout: 0s}", "must be longer than 0"),
        (
            "limits: {maxKeyAge: 18446744073709551615s1000ms}",
            "of up to a year",
        ),
        (
            "limits: {maxKeyAge: 1844674407 3709551615s1000ms}",
            "of up to a year",
        ),
        ("shutdown: {delay: 30s}", "raise the timeout"),
    ];
    for (lines, expected) in errors {
        let error = parse(with(lines)).expect_err(lines);
        assert!(error.contains(expected), "{lines}\ngave {error}");
    }
    assert!(
        parse("# nothing\n")
            .unwrap_err()
            .contains("the file is empty")
    );
    assert!(
        parse(b"mode: \xff")
            .unwrap_err()
            .contains("Save the file as UTF-8")
    );
}

#[test]
fn a_later_api_version_is_named_before_any_unknown_key() {
    for version in ["v2", "v2alpha1", "v10"] {
        let file =
            format!("novelty: true\nlisten: {{}}\napiVersion: webhook-auth-proxy/{version}\n");
        let error = parse(file).unwrap_err();
        assert!(
            error.contains("needs a later release") && !error.contains("novelty"),
            "{error}"
        );
    }
    assert!(
        parse(with("novelty: true"))
            .unwrap_err()
            .contains("novelty")
    );
}

#[test]
fn settings_that_cannot_match_or_leave_the_pod_in_the_clear_get_a_warning() {
    let warnings = [
        (
            "upstream: {url: 'http://hook.example'}",
            "leave the pod as plain HTTP",
        ),
        (
            "upstream: {url: 'https://127.0.0.1:1', caFile: a}",
            "Set serverName",
        ),
        (
            "origins: ['https://hook.demo.svc.cluster.local']",
            "Remove `.cluster.local`",
        ),
        ("issuers: []", "no caller can be verified"),
        (
            "routes: [{path: /a, binding: mutating, configurations: [validating/a]}]",
            "can never match under `binding: mutating`",
        ),
        (
            "routes: [{path: /a, subjects: [kube-system/webhook-auth]}]",
            "can never match a Kubernetes caller",
        ),
        (
            "routes: [{path: /a, audiences: [hook]}]",
            "hook can never match",
        ),
        (
            "routes: [{path: /a, issuers: [b]}]\nissuers: [{issuer: a, jwksFile: a}]",
            "Add it to the top-level issuers",
        ),
        (
            "routes: [{path: /a, subjects: ['system:serviceaccount:a:b']}]\nclientCertificates: {caFile: a, names: [c]}",
            "no client certificate can call",
        ),
    ];
    for (lines, expected) in warnings {
        let warnings = parse(with(lines)).unwrap().warnings;
        assert!(
            matches!(&warnings[..], [only] if only.contains(expected)),
            "{lines}\ngave {warnings:?}"
        );
    }
}
