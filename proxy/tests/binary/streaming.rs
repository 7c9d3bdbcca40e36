//! A large review from a caller that may send any group goes on while it is being checked.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use integration::*;

use crate::upstream::before_a_bare_socket;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

fn large(stage: &Stage) -> Call {
    stage.call().body(review_of_size(1_000_000))
}

/// Sends the head and half of the body, and returns once the webhook has had some of it.
fn half_sent(
    proxy: &Proxy,
    call: &Call,
    listener: &TcpListener,
) -> (Connection, TcpStream, Vec<u8>) {
    let (mut caller, mut start) = (proxy.connect(), vec![0; 20_000]);
    caller
        .write(&[&call.head()[..], &call.body[..30_000]].concat())
        .unwrap();
    let mut webhook = listener.accept().unwrap().0;
    webhook.read_exact(&mut start).unwrap();
    (caller, webhook, start)
}

/// The body that the webhook gets, until the proxy closes the connection.
fn body_until_closed(mut webhook: TcpStream, mut request: Vec<u8>) -> Vec<u8> {
    webhook.read_to_end(&mut request).unwrap();
    let head = request
        .windows(4)
        .position(|end| end == b"\r\n\r\n")
        .unwrap();
    request.split_off(head + 4)
}

#[track_caller]
fn assert_nothing_leaked(proxy: &Proxy, outcome: &str) {
    eventually("its outcome is counted", || {
        proxy.metric("requests_total", &[outcome]) == 1.0
    });
    eventually("its connection is gone", || {
        proxy.metric("connections", &[]) == 0.0
    });
    assert_eq!(
        [
            proxy.metric("requests_total", &[]),
            proxy.metric("buffered_bytes", &[])
        ],
        [1.0, 0.0]
    );
}

#[test]
fn it_arrives_byte_for_byte_and_needs_no_budget() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"maxBodySize": "2Mi", "maxBufferedSize": "2Mi"}}));
    let mut holder = proxy.connect();
    holder
        .write(&crate::limits::held(&stage).body(vec![b' '; 2 << 20]).head())
        .unwrap();
    eventually("the budget is taken", || {
        proxy.metric("buffered_bytes", &[]) > 0.0
    });
    let mut connection = proxy.connect();
    for (size, trailing) in [(17_000, 0), (300_000, 1), (1_500_000, 100_000)] {
        let call = stage
            .call()
            .body(review_of_size(size) + &"\n".repeat(trailing));
        assert_eq!(connection.send(&call).verdict(), "ok");
        let seen = stage.seen();
        assert!(seen.body() == &call.body && seen.headers()["x-webhook-auth-status"] == "verified");
    }
}

#[test]
fn the_webhook_never_has_a_whole_value_of_a_review_that_is_refused() {
    let good = review_of_size(1_000_000);
    for body in [
        format!("{good}x"),
        format!("{good}{}{{}}", " ".repeat(200_000)),
        good.replacen("AdmissionReview", "Other", 1),
        good.replacen(r#""dryRun":false"#, r#""Kind":{}"#, 1),
    ] {
        let stage = Stage::default();
        let (proxy, listener) = before_a_bare_socket(&stage);
        let call = stage.call().body(body);
        let (mut caller, webhook, start) = half_sent(&proxy, &call, &listener);
        let reader = thread::spawn(|| body_until_closed(webhook, start));
        caller.write(&call.body[30_000..]).unwrap();
        assert_eq!(caller.answer().unwrap().verdict(), "malformed_review");
        let received = reader.join().unwrap();
        let first_value = serde_json::Deserializer::from_slice(&received)
            .into_iter::<Value>()
            .next();
        assert!(first_value.unwrap().unwrap_err().is_eof());
        drop(caller);
        assert_nothing_leaked(&proxy, "refused");
    }
}

#[test]
fn a_denial_still_echoes_the_uid_and_observe_still_forwards_all_of_it() {
    let stage = Stage::default();
    let call = stage.call().body(review_of_size(1_000_000) + "x");
    let denial = stage
        .start(json!({"routes": [{"path": "/validate", "onRefusal": "deny"}]}))
        .send(&call)
        .json();
    assert_eq!(
        [&denial["response"]["uid"], &denial["response"]["allowed"]],
        [&review("", "")["request"]["uid"], &json!(false)]
    );

    let observing = stage.start(json!({"mode": "observe"}));
    eventually("the keys are there", || observing.metric("keys", &[]) > 0.0);
    assert_eq!(observing.verdict(&call), "ok");
    assert!(stage.seen().body() == &call.body);
    assert_eq!(
        observing.metric("would_refuse_total", &["malformed_review"]),
        1.0
    );
}

#[test]
fn a_slow_webhook_does_not_use_up_the_callers_time_for_its_body() {
    let stage = Stage::default();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let upstream = json!({"url": format!("http://{}", listener.local_addr().unwrap())});
    let proxy = stage.start(json!({"upstream": upstream, "limits": {"bodyTimeout": "4s"}}));
    let call = stage.call().body(review_of_size(16_000_000));
    let (mut caller, mut webhook, mut request) = half_sent(&proxy, &call, &listener);
    thread::scope(|scope| {
        scope.spawn(|| caller.write(&call.body[30_000..]).unwrap());
        pause(4.5);
        let mut piece = vec![0; 1 << 20];
        while request.len() < call.body.len()
            || !request.ends_with(&call.body[call.body.len() - 100..])
        {
            let count = webhook.read(&mut piece).unwrap();
            assert!(count > 0, "the request broke off");
            request.extend_from_slice(&piece[..count]);
        }
        webhook.write_all(OK.as_bytes()).unwrap();
    });
    assert!(request.ends_with(&call.body));
    assert_eq!(caller.answer().unwrap().status, 200);
    drop(caller);
    assert_nothing_leaked(&proxy, "verified");
}

#[test]
fn an_absent_webhook_changes_no_verdict() {
    let stage = Stage::default();
    let absent = json!({"upstream": {"url": format!("http://127.0.0.1:{}", free_port())}});
    let proxy = stage.start(absent);
    let answer = proxy.send(&large(&stage));
    assert_eq!(
        (answer.verdict().as_str(), answer.header("retry-after")),
        ("upstream_unavailable", Some("1"))
    );
    assert_nothing_leaked(&proxy, "failed");
    assert_eq!(
        proxy.verdict(&stage.call().body(review_of_size(1_000_000) + "x")),
        "malformed_review"
    );
}

#[test]
fn a_caller_that_stalls_is_refused_and_the_webhook_let_go() {
    let stage = Stage::default();
    let (proxy, listener) = before_a_bare_socket(&stage);
    let call = large(&stage).target("/validate?timeout=3s");
    let (mut caller, webhook, start) = half_sent(&proxy, &call, &listener);
    assert_eq!(caller.answer().unwrap().verdict(), "body_timeout");
    assert_eq!(body_until_closed(webhook, start).len(), 30_000);
    drop(caller);
    assert_nothing_leaked(&proxy, "refused");
}

#[test]
fn a_caller_that_hangs_up_lets_the_webhook_go() {
    let stage = Stage::default();
    let (proxy, listener) = before_a_bare_socket(&stage);
    let (caller, webhook, start) = half_sent(&proxy, &large(&stage), &listener);
    drop(caller);
    assert!(body_until_closed(webhook, start).len() <= 30_000);
    assert_nothing_leaked(&proxy, "abandoned");
}

#[test]
fn an_early_answer_reaches_the_caller_only_if_the_review_passes() {
    for (end, verdict, outcome) in [("", "ok", "verified"), ("x", "malformed_review", "refused")] {
        let stage = Stage::default();
        let (proxy, listener) = before_a_bare_socket(&stage);
        let call = stage.call().body(review_of_size(1_000_000) + end);
        let (mut caller, mut webhook, start) = half_sent(&proxy, &call, &listener);
        webhook.write_all(OK.as_bytes()).unwrap();
        let reader = thread::spawn(|| body_until_closed(webhook, start));
        pause(0.3);
        caller.write(&call.body[30_000..]).unwrap();
        assert_eq!(caller.answer().unwrap().verdict(), verdict);
        assert!(reader.join().unwrap().len() < call.body.len());
        drop(caller);
        assert_nothing_leaked(&proxy, outcome);
    }
}
