//! A limit refuses only what it names.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use integration::*;

/// The API server's call, filled up to this many headers.
fn with_headers(stage: &Stage, count: usize) -> Call {
    let call = stage.call();
    // Its length is one more.
    (call.headers.len() + 1..count).fold(call, |call, number| {
        call.header(&format!("X-{number}"), "1")
    })
}

#[test]
fn a_request_may_have_a_header_for_each_64_bytes_of_the_limit() {
    let stage = Stage::default();
    let webhook = ScriptedWebhook::start(|exchange| exchange.answer("{}"));
    for (mode, limits, most) in [
        ("enforce", json!({}), 1024),
        ("observe", json!({}), 1024),
        ("enforce", json!({"maxHeaderSize": "8Ki"}), 128),
        ("enforce", json!({"maxHeaderSize": "128Ki"}), 2048),
    ] {
        let proxy = stage.start(webhook.settings(json!({"mode": mode, "limits": limits})));
        let statuses =
            [101, most, most + 1].map(|count| proxy.send(&with_headers(&stage, count)).status);
        assert_eq!(statuses, [200, 200, 431], "{mode} {limits}");
        let last = webhook.heads().pop().unwrap();
        assert_eq!(
            last.header(&format!("x-{}", most - 1)).is_some(),
            mode == "observe"
        );
    }
}

#[test]
fn many_chunked_reviews_of_300_kb_run_at_once() {
    const CALLS: usize = 16;
    let stage = Stage::default();
    let webhook = ScriptedWebhook::start(|exchange| {
        exchange.wait_until(|requests| requests == CALLS)?;
        exchange.answer("{}")
    });
    let proxy = stage.start(webhook.settings(json!({})));
    let call = stage
        .call()
        .target("/validate?timeout=15s")
        .body(review_of_size(300_000))
        .chunked();
    let verdicts = thread::scope(|scope| {
        let callers = [(); CALLS].map(|()| scope.spawn(|| proxy.verdict(&call)));
        callers.map(|caller| caller.join().unwrap())
    });
    assert_eq!(verdicts, ["ok"; CALLS]);
}

#[test]
fn chunked_reviews_that_outgrow_the_budget_together_all_get_through() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"maxBodySize": "4Mi", "maxBufferedSize": "4Mi"}}));
    let call = stage.call().body(review_of_size(3_000_000)).chunked();
    let verdicts = thread::scope(|scope| {
        let callers = [(); 6].map(|()| scope.spawn(|| proxy.verdict(&call)));
        callers.map(|caller| caller.join().unwrap())
    });
    assert_eq!(verdicts, ["ok"; 6]);
}

fn assert_none_is_cut(stage: &Stage, call: &Call) {
    let may_answer = Arc::new(AtomicBool::new(false));
    let gate = Arc::clone(&may_answer);
    let webhook = ScriptedWebhook::start(move |exchange| {
        exchange.wait_until(|_| gate.load(SeqCst))?;
        exchange.answer("{}")
    });
    let settings = json!({"mode": "observe", "limits": {"maxConnections": 2}});
    let proxy = stage.start(webhook.settings(settings));
    let send = || {
        let answer = proxy.client.try_connect(proxy.address())?.try_send(call);
        answer.map(|answer| answer.status)
    };
    let statuses: Vec<_> = thread::scope(|scope| {
        let mut callers = Vec::new();
        for count in 1..=2 {
            callers.push(scope.spawn(send));
            eventually("the webhook has it", || webhook.heads().len() == count);
        }
        // One by one, so that each finds the earlier ones as far as they can get.
        for _ in 0..4 {
            callers.push(scope.spawn(send));
            pause(0.2);
        }
        // The first second of a crowd is taken for a burst, in which nobody gives way.
        pause(1.5);
        may_answer.store(true, SeqCst);
        let results = callers.into_iter().map(|caller| caller.join().unwrap());
        results
            .map(|result| result.map_err(|error| error.kind()))
            .collect()
    });
    assert_eq!(statuses, [Ok(200); 6]);
}

#[test]
fn at_max_connections_observe_cuts_no_unverified_review() {
    let stage = Stage::default();
    assert_none_is_cut(&stage, &stage.anonymous());
}

#[test]
fn at_max_connections_observe_cuts_no_verified_review() {
    let stage = Stage::default();
    assert_none_is_cut(&stage, &stage.call());
}

#[test]
fn at_max_connections_observe_cuts_no_conversion() {
    let conversion = Call::post("/convert", conversion_review(json!([])));
    assert_none_is_cut(&Stage::default(), &conversion);
}
