//! A timeout is put down to whoever caused it, and is never a denial: a fail-open hook must fail open.

use std::thread;

use integration::*;

use crate::limits::held;

fn denying(limits: Value) -> Value {
    json!({"routes": [{"path": "/validate", "onRefusal": "deny"}], "limits": limits})
}

/// Starts the calls so many seconds apart. A denial's verdict is `ok`.
fn verdicts(stage: &Stage, proxy: &Proxy, calls: &[Call], apart: f32) -> Vec<String> {
    thread::scope(|scope| {
        let start = |call| {
            let caller = scope.spawn(move || send_while_reading(&stage.ca, proxy, call));
            pause(apart);
            caller
        };
        let callers: Vec<_> = calls.iter().map(start).collect();
        let answers = callers.into_iter().map(|caller| caller.join().unwrap());
        answers.map(|answer| answer.unwrap().verdict()).collect()
    })
}

#[test]
fn a_webhook_that_reads_too_slowly_is_blamed_and_not_its_caller() {
    let stage = Stage::default();
    let webhook = ScriptedWebhook::start(|exchange| {
        while !exchange.piece(64 << 10)?.is_empty() {
            pause(0.015);
        }
        exchange.wait_until(|_| false)
    });
    let proxy = stage.start(webhook.settings(denying(json!({}))));
    // Whether the sidecar is reading or writing when time runs out is chance, so there are several.
    let call = stage.call().body(review_of_size(16_000_000));
    let calls = [1500, 1600, 1700, 1800, 1900, 2000].map(|millis| {
        call.clone()
            .target(&format!("/validate?timeout={millis}ms"))
    });
    assert_eq!(
        verdicts(&stage, &proxy, &calls, 0.0),
        ["upstream_timeout"; 6]
    );
    assert_eq!(proxy.metric("requests_total", &["body_timeout"]), 0.0);
    assert_eq!(proxy.status()["routes"][0]["lastWouldRefuse"], Value::Null);
}

#[test]
fn a_caller_that_gets_its_memory_at_the_last_moment_is_not_blamed() {
    let stage = Stage::default();
    let webhook = ScriptedWebhook::start(|exchange| exchange.wait_until(|_| false));
    let limits = json!({"maxBodySize": "8Mi", "maxBufferedSize": "8Mi"});
    let proxy = stage.start(webhook.settings(denying(limits)));
    // One fits at a time. Each gets its turn when the one before times out, shortly before its own end.
    let call = held(&stage)
        .target("/validate?timeout=1s")
        .body(review_of_size(8_000_000));
    let verdicts = verdicts(&stage, &proxy, &vec![call; 16], 0.04);
    let is_fair = |verdict: &String| verdict == "upstream_timeout" || verdict == "overloaded";
    assert!(verdicts.iter().all(is_fair), "{verdicts:?}");
    assert_eq!(proxy.metric("requests_total", &["body_timeout"]), 0.0);
}

#[test]
fn a_caller_that_stalls_is_blamed_but_not_denied() {
    let stage = Stage::default();
    let proxy = stage.start(denying(json!({"bodyTimeout": "500ms"})));
    for call in [stage.call(), held(&stage)] {
        let bytes = call.body(review_of_size(100_000)).bytes();
        let mut caller = proxy.connect();
        caller.write(&bytes[..50_000]).unwrap();
        let answer = caller.answer().unwrap();
        assert_eq!(
            (answer.status, answer.verdict().as_str()),
            (408, "body_timeout")
        );
    }
}
