//! Bodies at the edges of Go's JSON.

use integration::*;

#[test]
fn a_review_with_a_latin_1_byte_passes_byte_for_byte() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    let metadata = json!({"managedFields": [{"fieldsV1": {"f:caf?": {}}}]});
    let patch = json!({"request": {"object": {"metadata": metadata}}});
    let text = merged(review("apps", "Deployment"), patch).to_string();
    let mut body = text.clone().into_bytes();
    body[text.find('?').unwrap()] = 0xE9;
    for group in ["*", "apps"] {
        let call = stage.call_as("/validate", group).body(body.clone());
        assert_eq!(proxy.verdict(&call), "ok");
        assert_eq!(stage.seen().body()[..], body);
    }
}

#[test]
fn a_conversion_of_megabytes_of_brackets_is_refused_for_its_depth() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"routes": [{"path": "/convert", "type": "conversion"}]}));
    let start = r#"{"kind":"ConversionReview","apiVersion":"apiextensions.k8s.io/v1","request":{"objects":"#;
    let call = Call::post("/convert", format!("{start}{}", "[".repeat(16 << 20)));
    stage.assert_refused(&proxy, &call, "malformed_review");
    eventually("the log names the cause", || {
        proxy.process.output().contains("nested over 10000 levels")
    });
}
