//! Where a body is cut makes no difference to the scanner, and serde_json reads it the same way.
#![no_main]

use serde::de::IgnoredAny;
use serde_json::Value;
use webhook_auth_proxy::internals::{Depth, Review, ReviewKind, ScanError, Scanner};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    // The sum changes with every edit, and the seeds stay plain JSON.
    let piece_size = 1 + body.iter().map(|byte| usize::from(*byte)).sum::<usize>() % 40;
    let scan = |scanner: fn() -> Scanner| {
        let (whole, mut in_pieces) = (scanner().scan(body), scanner());
        let fed = body
            .chunks(piece_size)
            .try_for_each(|piece| in_pieces.feed(piece));
        assert_eq!(fed.and_then(|()| in_pieces.finish()), whole);
        whole
    };
    let envelope = scan(|| Scanner::admission(Depth::Envelope));
    let objects = scan(|| Scanner::admission(Depth::Objects));
    let conversion = scan(Scanner::conversion);
    let either = scan(|| Scanner::either(Depth::Envelope));

    assert!(envelope.is_ok() || objects.is_err());
    assert_eq!(
        either.as_ref().ok(),
        envelope.as_ref().or(conversion.as_ref()).ok()
    );
    match either {
        Ok(review) => {
            assert!(is_json(body));
            assert_eq!(review.kind == ReviewKind::Conversion, conversion.is_ok());
        }
        Err(ScanError::Syntax { .. } | ScanError::Truncated) => assert!(!is_json(body)),
        Err(_) => {}
    }
    // A full parse also refuses what is only skipped here: deep nesting, huge numbers and text that is not Unicode.
    if let (Ok(review), Ok(full)) = (objects, serde_json::from_slice(body)) {
        assert_same_fields(&review, &full);
    }
});

fn is_json(body: &[u8]) -> bool {
    serde_json::from_str::<IgnoredAny>(&String::from_utf8_lossy(body)).is_ok()
}

fn assert_same_fields(review: &Review, full: &Value) {
    assert_eq!(full["apiVersion"], review.api_version);
    let (request, full) = (&review.request, &full["request"]);
    for (key, text) in [
        ("uid", &request.uid),
        ("subResource", &request.sub_resource),
        ("requestSubResource", &request.request_sub_resource),
    ] {
        assert_eq!(text.as_deref(), full[key].as_str());
    }
    let text = |key: &str, field: &str| full[key][field].as_str().unwrap_or_default();
    for (key, name) in [
        ("resource", &request.resource),
        ("kind", &request.kind),
        ("requestKind", &request.request_kind),
        ("requestResource", &request.request_resource),
    ] {
        assert_eq!(name.is_some(), full[key].is_object());
        let Some(name) = name else { continue };
        assert_eq!(
            [&name.group, &name.version, &name.kind, &name.resource],
            ["group", "version", "kind", "resource"].map(|field| text(key, field))
        );
    }
    for (key, object) in [
        ("object", &request.object),
        ("oldObject", &request.old_object),
    ] {
        assert_eq!(object.is_some(), full[key].is_object());
        let Some(object) = object else { continue };
        assert_eq!(
            [&object.api_version, &object.kind],
            ["apiVersion", "kind"].map(|field| text(key, field))
        );
    }
}
