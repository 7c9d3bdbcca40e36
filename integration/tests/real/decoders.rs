//! A token for one group must not carry a body in which a Go webhook finds another.

use std::{
    io::{BufReader, Write},
    net::TcpStream,
    process::Command,
};

use integration::*;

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
