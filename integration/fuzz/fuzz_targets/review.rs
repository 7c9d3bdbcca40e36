//! Whatever the skim takes, a full parse reads the same way.
#![no_main]

use serde_json::Value;
use webhook_auth_proxy::internals::{Depth, Review};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let is_envelope = Review::skim(body, Depth::Envelope).is_ok();
    let Ok(review) = Review::skim(body, Depth::Objects) else {
        return;
    };
    assert!(is_envelope);
    // A full parse also refuses what is only skipped here: deep nesting, huge numbers and lone surrogates.
    let Ok(full) = serde_json::from_slice::<Value>(body) else {
        return;
    };
    let (request, full) = (&review.request, &full["request"]);
    for (key, name) in [
        ("resource", &request.resource),
        ("kind", &request.kind),
        ("requestKind", &request.request_kind),
        ("requestResource", &request.request_resource),
    ] {
        assert_eq!(
            name.as_ref().map_or("", |name| &name.group),
            full[key]["group"].as_str().unwrap_or_default()
        );
    }
    for (key, object) in [
        ("object", &request.object),
        ("oldObject", &request.old_object),
    ] {
        assert_eq!(
            object.as_ref().map_or("", |object| &object.api_version),
            full[key]["apiVersion"].as_str().unwrap_or_default()
        );
    }
});
