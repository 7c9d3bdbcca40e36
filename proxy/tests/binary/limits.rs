use std::{io::Read, net::TcpStream};

use integration::*;

use crate::upstream::slow;

fn small_budget() -> Value {
    json!({"limits": {"maxBodySize": "1Mi", "maxBufferedSize": "1Mi", "maxConversionSize": "1Mi", "bodyTimeout": "1m"}})
}

/// Only the reviews of a named group are held until they have been checked.
pub(crate) fn held(stage: &Stage) -> Call {
    stage.call_as("/validate", "apps")
}

/// Starts a large call and never sends its body.
fn hold_the_budget(proxy: &Proxy, call: &Call) -> Connection {
    let mut holder = proxy.connect();
    holder.write(&call.head()).unwrap();
    eventually("the budget is taken", || {
        proxy.metric("buffered_bytes", &[]) > 0.0
    });
    holder
}

#[test]
fn a_caller_that_is_still_sending_gets_its_refusal_and_no_reset() {
    let stage = Stage::default();
    let proxy = stage.start(small_budget());
    let body = vec![b' '; 20 << 20];
    stage.assert_refused(
        &proxy,
        &stage.anonymous().body(body.clone()),
        "missing_token",
    );
    stage.assert_refused(&proxy, &stage.call().body(body.clone()), "body_too_large");
    stage.assert_refused(
        &proxy,
        &stage.call().body(body.clone()).chunked(),
        "body_too_large",
    );
    stage.assert_refused(
        &proxy,
        &stage.call().body(body).header("Connection", "close"),
        "body_too_large",
    );
}

#[test]
fn oversized_headers_get_431_and_no_reset() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"maxHeaderSize": "8Ki"}}));
    assert_eq!(
        proxy.verdict(&stage.call().header("X-Padding", &"x".repeat(6000))),
        "ok"
    );
    for size in [9000, 5 << 20] {
        assert_eq!(
            proxy
                .send(&stage.call().header("X-Padding", &"x".repeat(size)))
                .status,
            431
        );
    }
    eventually("both are counted", || {
        proxy.metric("connections_dropped_total", &["header_size"]) == 2.0
    });
}

#[test]
fn large_reviews_take_turns_without_deadlock() {
    let stage = Stage::default();
    let proxy = stage.start(small_budget());
    let call = held(&stage).body(review_of_size(700_000));
    std::thread::scope(|scope| {
        for call in [call.clone(), call.clone().chunked()]
            .into_iter()
            .cycle()
            .take(16)
        {
            let proxy = &proxy;
            scope.spawn(move || assert_eq!(proxy.verdict(&call), "ok"));
        }
    });
    assert_eq!(stage.webhook.take_requests().len(), 16);
}

#[test]
fn small_reviews_pass_a_queue_of_large_ones_which_ends_in_overloaded() {
    let stage = Stage::default();
    let proxy = stage.start(small_budget());
    let large = held(&stage).body(review_of_size(1_000_000));
    let _holder = hold_the_budget(&proxy, &large);
    let mut queued = proxy.connect();
    queued.write(&large.head()).unwrap();
    for call in [
        stage.call(),
        held(&stage).body(review_of_size(200_000)),
        stage.call().chunked(),
    ] {
        assert_eq!(proxy.verdict(&call), "ok");
    }
    let answer = proxy.send(&large.target("/validate?timeout=1s"));
    assert_eq!(
        (
            answer.status,
            answer.verdict().as_str(),
            answer.header("retry-after")
        ),
        (503, "overloaded", Some("1"))
    );
    assert_eq!(stage.webhook.take_requests().len(), 3);
}

#[test]
fn conversions_cannot_use_the_memory_of_admission_calls() {
    let stage = Stage::default();
    let proxy = stage.start(small_budget());
    let batch = Call::post(
        "/convert?timeout=30s",
        conversion_review(json!(["x".repeat(1_000_000)])),
    );
    let _holder = hold_the_budget(&proxy, &batch);
    assert_eq!(
        proxy.verdict(&held(&stage).body(review_of_size(1_000_000))),
        "ok"
    );
    stage.assert_refused(&proxy, &batch.target("/convert?timeout=1s"), "overloaded");
}

#[test]
fn a_stalled_body_is_refused_and_frees_its_memory() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"bodyTimeout": "1s"}}));
    let answer = hold_the_budget(&proxy, &held(&stage).body(review_of_size(1_000_000)))
        .answer()
        .unwrap();
    assert_eq!(
        (answer.status, answer.verdict().as_str()),
        (408, "body_timeout")
    );
    assert_eq!(proxy.metric("buffered_bytes", &[]), 0.0);
    assert!(stage.webhook.take_requests().is_empty());
}

#[test]
fn the_handshake_deadline_ends_silent_connections_but_not_pooled_ones() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"handshakeTimeout": "1s"}}));
    let (mut pooled, mut trickling) = (proxy.connect(), proxy.connect());
    assert_eq!(pooled.send(&stage.call()).verdict(), "ok");
    trickling
        .write(b"POST /validate HTTP/1.1\r\nX-Slow: a")
        .unwrap();
    assert_eq!(
        TcpStream::connect(proxy.address())
            .unwrap()
            .read(&mut [0])
            .unwrap(),
        0
    );
    assert!(trickling.is_closed());
    assert_eq!(pooled.send(&stage.call()).verdict(), "ok");
    assert_eq!(
        proxy.metric("connections_dropped_total", &["slow_start"]),
        2.0
    );
}

#[test]
fn anonymous_connections_displace_each_other_and_no_rightful_one() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"maxConnections": 8}}));
    let mut pooled = proxy.connect();
    assert_eq!(pooled.send(&stage.call()).verdict(), "ok");
    let refused_and_kept_open = |_| {
        let mut connection = proxy.connect();
        assert_eq!(connection.send(&stage.anonymous()).status, 401);
        connection
    };
    let _flood: Vec<_> = (0..40).map(refused_and_kept_open).collect();
    let _silent: Vec<_> = (0..40)
        .map(|_| TcpStream::connect(proxy.address()).unwrap())
        .collect();
    assert_eq!(
        [
            pooled.send(&stage.call()).verdict(),
            proxy.verdict(&stage.call())
        ],
        ["ok", "ok"]
    );
    assert!(proxy.metric("connections", &["anonymous"]) <= 8.0);
    assert!(proxy.metric("connections_dropped_total", &["evicted"]) >= 72.0);
}

#[test]
fn one_authenticated_connection_too_many_is_told_to_retry() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"maxConnections": 1}}));
    let mut first = proxy.connect();
    assert_eq!(first.send(&stage.call()).verdict(), "ok");
    stage.assert_refused(&proxy, &stage.call(), "overloaded");
    drop(first);
    eventually("the seat is free", || proxy.verdict(&stage.call()) == "ok");
}

#[test]
fn a_conversion_in_flight_outlasts_a_flood_from_its_own_address() {
    let stage = Stage::default();
    let (_webhook, settings) = slow(2.0);
    let proxy = stage.start(merged(settings, json!({"limits": {"maxConnections": 8}})));
    let mut converting = proxy.connect();
    converting
        .write(&Call::post("/convert", conversion_review(json!([]))).bytes())
        .unwrap();
    eventually("it is forwarded", || {
        proxy.status()["routes"][1]["accepted"] == 1
    });
    let _silent: Vec<_> = (0..40)
        .map(|_| TcpStream::connect(proxy.address()).unwrap())
        .collect();
    assert_eq!(converting.answer().unwrap().status, 200);
}

#[test]
fn a_conversion_of_unknown_length_stays_counted_while_it_waits() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"maxConversionSize": "20Mi"}}));
    let batch = |size| Call::post("/convert", conversion_review(json!(["x".repeat(size)])));
    let (held, mut waiter) = (batch(19_000_000), proxy.connect());
    let holder = hold_the_budget(&proxy, &held);
    std::thread::scope(|scope| {
        // It outgrows the lane for bodies of unknown length, and then needs all of the budget.
        let answer = scope.spawn(|| waiter.send(&batch(18_000_000).chunked()));
        eventually("both are counted", || {
            proxy.metric("buffered_bytes", &[]) > 35_000_000.0
        });
        drop(holder);
        assert_eq!(answer.join().unwrap().status, 200);
    });
}

#[test]
fn a_long_name_with_escapes_is_refused_rather_than_copied() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    let with_key = |key: String| {
        stage
            .call()
            .body(merged(review("apps", "Deployment"), json!({key: 1})).to_string())
    };
    assert_eq!(proxy.verdict(&with_key("\n".repeat(4000))), "ok");
    stage.assert_refused(&proxy, &with_key("\n".repeat(5000)), "malformed_review");
}
