//! The binary under libfaketime, which moves its wall clock and leaves the monotonic one alone.

use integration::*;

#[test]
fn an_issued_leaf_is_replaced_when_the_clock_steps_back() {
    let stage = Stage::default();
    stage.files.put_pair("tls", &stage.ca.pair());
    stage.files.put("offset", "+3h");
    let env = [
        ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1".into()),
        ("FAKETIME_TIMESTAMP_FILE", stage.files.arg("offset")),
        ("FAKETIME_NO_CACHE", "1".into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
    ];
    let settings = json!({"tls": {"issueFor": ["hook.demo.svc"]}});
    let proxy = stage.launch(settings, &env).ready();
    let handshake = || proxy.client.try_connect(proxy.address()).map(drop);
    assert_contains(&handshake().unwrap_err().to_string(), &["not valid yet"]);

    stage.files.put("offset", "+0");
    eventually("the leaf is valid", || handshake().is_ok());
}
