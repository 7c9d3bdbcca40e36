//! The proxy reads a review as Go does, so a token for one group cannot carry a body in which a Go webhook finds another.

use std::{
    cell::RefCell,
    io::{BufReader, Write},
    net::TcpStream,
    process::Command,
};

use integration::*;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{RngSeed, TestRunner},
};

use crate::site::Site;

fn ambiguous_bodies() -> Vec<Vec<u8>> {
    let (apps, batch) = (
        review("apps", "Deployment").to_string(),
        review("batch", "Job"),
    );
    let request = &batch["request"];
    let smuggled = [
        ("request", request.clone()),
        ("resource", request["resource"].clone()),
        ("kind", request["kind"].clone()),
        ("requestResource", request["resource"].clone()),
        ("requestKind", request["kind"].clone()),
        ("object", request["object"].clone()),
        ("oldObject", request["object"].clone()),
        ("group", json!("batch")),
        ("apiVersion", json!("batch/v1")),
    ];
    let mut bodies = vec![
        apps.clone(),
        apps.replace("group", "\\u0067roup"),
        format!("{apps}{batch}"),
        format!("{batch}{apps}"),
        format!("\u{feff}{batch}"),
        format!(
            "# {apps}\nkind: AdmissionReview\napiVersion: admission.k8s.io/v1\nrequest: {request}\n"
        ),
    ];
    // Each key in each spelling, as the first and as the last of every object.
    for (key, value) in smuggled {
        let escaped = format!("\\u{:04x}{}", key.as_bytes()[0], &key[1..]);
        for spelling in [
            key.into(),
            key.to_uppercase(),
            key.replace('s', "\u{17f}"),
            key.replace(['k', 'K'], "\u{212a}"),
            escaped,
        ] {
            for (at, brace) in apps.match_indices(['{', '}']) {
                let member = format!("\"{spelling}\":{value}");
                let replacement = if brace == "{" {
                    format!("{{{member},")
                } else {
                    format!(",{member}}}")
                };
                bodies.push(format!("{}{replacement}{}", &apps[..at], &apps[at + 1..]));
            }
        }
    }
    let protobuf = b"k8s\x00\x0a\x26\x0a\x13admission.k8s.io/v1\x12\x0fAdmissionReview\x12\x0b\x0a\x09\x1a\x07\x0a\x05batch";
    bodies
        .into_iter()
        .map(String::into_bytes)
        .chain([protobuf.to_vec()])
        .collect()
}

#[test]
fn whatever_passes_names_the_attested_group_in_go_too() {
    let (stage, port) = (Stage::default(), free_port());
    let _decoder =
        Daemon::start(Command::new("decoder").arg(format!("127.0.0.1:{port}"))).listening_on(port);
    let proxy = stage.start(json!({"upstream": {"url": format!("http://127.0.0.1:{port}")}}));
    let (mut through_proxy, mut direct) = (
        proxy.connect(),
        BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap()),
    );
    let is_all_apps = |found: &Value| {
        found
            .as_object()
            .unwrap()
            .values()
            .flat_map(|groups| groups.as_array().unwrap())
            .all(|group| group == "apps")
    };

    let (mut passed, mut dangerous) = (0, 0);
    for body in ambiguous_bodies() {
        let call = stage.call_as("/validate", "apps").body(body);
        direct.get_mut().write_all(&call.bytes()).unwrap();
        dangerous += usize::from(!is_all_apps(&Answer::read(&mut direct).unwrap().json()));
        let answer = through_proxy.send(&call);
        if answer.status == 200 {
            assert!(
                is_all_apps(&answer.json()),
                "Go found {} in {}",
                answer.body,
                String::from_utf8_lossy(&call.body)
            );
            passed += usize::from(answer.json().as_object().unwrap().len() == 3);
        }
    }
    assert!(
        passed > 100 && dangerous > 40,
        "the bodies must cover both sides: {passed} passed, {dangerous} fool Go"
    );
}

/// In the order of `fields.go`.
fn compared_fields(review: &Review) -> Vec<&str> {
    let request = &review.request;
    let texts = [
        &request.uid,
        &request.sub_resource,
        &request.request_sub_resource,
    ];
    let mut fields = vec![review.api_version];
    fields.extend(texts.map(|text| text.as_deref().unwrap_or_default()));
    let names = [
        &request.kind,
        &request.resource,
        &request.request_kind,
        &request.request_resource,
    ];
    for name in names.into_iter().flatten() {
        fields.extend([&name.group, &name.version, &name.kind, &name.resource].map(String::as_str));
    }
    for object in [&request.object, &request.old_object].into_iter().flatten() {
        fields.extend([&object.api_version, &object.kind].map(String::as_str));
    }
    fields
}

/// Scans `body` in pieces, and holds the result against Go's. Returns whether Go calls it JSON, and whether it was taken.
fn compare_with_go(go: &mut BufReader<TcpStream>, body: &[u8], cuts: &[Index]) -> (bool, bool) {
    let call = Call::new("POST", "/fields").body(body);
    go.get_mut().write_all(&call.bytes()).unwrap();
    let found = Answer::read(go).unwrap().json();
    let is_valid = found["valid"].as_bool().unwrap();

    let (mut scanner, mut rest) = (Scanner::admission(Depth::Objects), body);
    for cut in cuts {
        let piece = rest.split_off(..cut.index(rest.len() + 1)).unwrap();
        let _ = scanner.feed(piece);
    }
    let (scanned, shown) = (scanner.scan(rest), body.escape_ascii());
    match &scanned {
        Ok(review) => assert_eq!(
            found,
            json!({"valid": true, "fields": compared_fields(review)}),
            "{shown}"
        ),
        Err(ScanError::Syntax { .. } | ScanError::Truncated | ScanError::TooDeep) => {
            assert!(!is_valid, "{shown}")
        }
        Err(_) => {}
    }
    (is_valid, scanned.is_ok())
}

#[test]
fn the_scanner_agrees_with_go_on_seeded_bodies_cut_anywhere() {
    let port = free_port();
    let _decoder =
        Daemon::start(Command::new("decoder").arg(format!("127.0.0.1:{port}"))).listening_on(port);
    let mut go = BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap());
    let with_spec = |spec: &str| {
        let patch = json!({"request": {"subResource": "scale", "object": {"spec": "HERE"}}});
        merged(review("apps", "Deployment"), patch)
            .to_string()
            .replace("\"HERE\"", spec)
            .into_bytes()
    };

    // The spec is inside three objects.
    for (levels, passes) in [(9_997, true), (9_998, false)] {
        let body = with_spec(&("[".repeat(levels) + &"]".repeat(levels)));
        assert_eq!(compare_with_go(&mut go, &body, &[]), (passes, passes));
    }

    let values = r#"0,-1.25e+10,1E999,true,false,null,{"a":[[],{}]},"\u003c\n\ud800""#;
    let original = with_spec(&format!("[{}]", [values; 4].join(",")));
    let insertions = br#"{ } [ ] " , : 0 - + . e K \ \u \u0061 \u212a \ud800 \ud83d\ude00 "group":"x", "x":null,"#
        .split(|byte| *byte == b' ')
        .chain([&b""[..], b" ", b"\n", b"\x0C", b"\0", b"\x7F", b"\xE9", "é".as_bytes()]);
    let edit = (
        any::<Index>(),
        0..2_usize,
        select(insertions.collect::<Vec<_>>()),
    );
    let config = ProptestConfig {
        cases: 10_000,
        rng_seed: RngSeed::Fixed(6060),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let (go, results) = (RefCell::new(go), RefCell::new(Vec::new()));
    TestRunner::new(config)
        .run(
            &(vec(edit, 1..3), vec(any::<Index>(), 0..12)),
            |(edits, cuts)| {
                let mut body = original.clone();
                for (position, removed, inserted) in edits {
                    let start = position.index(body.len());
                    body.splice(start..start + removed, inserted.iter().copied());
                }
                results
                    .borrow_mut()
                    .push(compare_with_go(&mut go.borrow_mut(), &body, &cuts));
                Ok(())
            },
        )
        .unwrap();
    let results = results.into_inner();
    let counts = [(true, true), (true, false), (false, false)]
        .map(|side| results.iter().filter(|result| **result == side).count());
    println!("taken, JSON but refused, not JSON: {counts:?}");
    assert!(
        counts.iter().all(|count| *count > 300),
        "the bodies must cover every side"
    );
}

#[test]
fn a_latin_1_byte_in_managed_fields_does_not_skip_a_fail_open_policy() {
    let mut site = Site::new();
    site.present_tokens("*", ["/validate", "/mutate"]);
    site.start_cluster();
    let (_webhook, upstream) = site.go_webhook();
    let proxy = site.launch_proxy(upstream).ready();
    site.register(
        "Validating",
        "/validate",
        json!({"failurePolicy": "Ignore"}),
    );
    site.cluster.eventually_says("from verified");

    let create = |name: &str| {
        let fields = json!({"manager": "m", "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {"f:caf?": {}}}});
        let metadata = json!({"name": name, "managedFields": [fields]});
        let text =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string();
        let mut body = text.clone().into_bytes();
        body[text.find('?').unwrap()] = 0xE9;
        site.cluster.kubectl(
            "create --raw /api/v1/namespaces/default/configmaps -f -",
            body,
        )
    };
    create("forbidden").fails_with(&["denied the request", "that name is forbidden"]);

    // The byte does reach the review, or the above would prove nothing.
    drop(proxy);
    let _proxy = site.launch_proxy(json!({})).ready();
    eventually("the recording webhook is called", || {
        site.cluster.try_write("probe");
        !site.stage.webhook.take_requests().is_empty()
    });
    create("allowed").succeeds();
    assert!(site.stage.seen().body().contains(&0xE9));
}
