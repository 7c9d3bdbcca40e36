use integration::*;

use crate::{forwarding::identity, table};

fn observing(stage: &Stage, settings: Value) -> Proxy {
    let proxy = stage.start(merged(settings, json!({"mode": "observe"})));
    eventually("the keys are there", || proxy.metric("keys", &[]) > 0.0);
    proxy
}

#[test]
fn every_case_is_forwarded_whole_and_counted_under_its_reason() {
    let stage = Stage::default();
    let proxy = observing(&stage, table::settings(&stage));
    let cases = table::cases(&stage);
    for table::Case {
        name,
        call,
        verdict,
    } in &cases
    {
        assert_eq!(proxy.verdict(call), "ok", "{name}");
        let seen = stage.seen();
        assert!(
            seen.uri().to_string() == call.target && seen.body() == &call.body,
            "{name}"
        );
        // What is no token at all may be a credential of the webhook's own.
        let has_credential = seen.headers().contains_key("authorization");
        assert!(!has_credential || *verdict == "malformed_token", "{name}");
        let identity = json!(identity(&seen));
        assert_eq!(
            identity == json!({"status": "unverified"}),
            *verdict != "ok",
            "{name}: {identity}"
        );
    }
    for reason in Reason::ALL.iter().map(|reason| reason.as_str()) {
        let expected = cases.iter().filter(|case| case.verdict == reason).count() as f64;
        assert_eq!(
            proxy.metric("would_refuse_total", &[&format!("reason=\"{reason}\"")]),
            expected,
            "{reason}"
        );
    }
    assert_eq!(proxy.metric("requests_total", &[]), cases.len() as f64);
}

#[test]
fn it_streams_rather_than_wait_for_the_budget() {
    let stage = Stage::default();
    let proxy = observing(
        &stage,
        json!({"limits": {"maxBodySize": "1Mi", "maxBufferedSize": "1Mi"}}),
    );
    let large = stage.call().body(review_of_size(900_000));
    let mut holder = proxy.connect();
    holder.write(&large.head()).unwrap();
    eventually("the budget is taken", || {
        proxy.metric("buffered_bytes", &[]) > 0.0
    });
    assert_eq!(proxy.verdict(&large), "ok");
    assert!(stage.seen().body() == &large.body);
    assert_eq!(
        proxy.metric("requests_total", &[r#"outcome="unchecked""#]),
        1.0
    );
    assert_eq!(proxy.status()["routes"][0]["lastWouldRefuse"], Value::Null);
}

#[test]
fn a_slow_body_and_many_connections_still_get_through() {
    let stage = Stage::default();
    let proxy = observing(
        &stage,
        json!({"limits": {"bodyTimeout": "200ms", "maxConnections": 1}}),
    );
    let (mut connection, call) = (proxy.connect(), stage.call());
    let bytes = call.bytes();
    let (start, rest) = bytes.split_at(bytes.len() - 100);
    connection.write(start).unwrap();
    eventually("the deadline passes", || {
        proxy.metric("would_refuse_total", &["body_timeout"]) == 1.0
    });
    connection.write(rest).unwrap();
    assert_eq!(connection.answer().unwrap().verdict(), "ok");
    assert!(stage.seen().body() == &call.body);
    assert_eq!(proxy.verdict(&call), "ok");
    assert_eq!(proxy.metric("would_refuse_total", &["overloaded"]), 1.0);
}

#[test]
fn editing_the_mode_takes_effect_on_open_connections() {
    let stage = Stage::default();
    let proxy = observing(&stage, json!({}));
    let mut connection = proxy.connect();
    assert_eq!(connection.send(&stage.anonymous()).verdict(), "ok");
    stage.configure(json!({"mode": "enforce"}));
    within(5, "it enforces", || {
        connection.send(&stage.anonymous()).verdict() == "missing_token"
    });
    stage.configure(json!({"mode": "observe"}));
    within(5, "it observes", || {
        connection.send(&stage.anonymous()).verdict() == "ok"
    });
}

#[test]
fn connections_from_the_time_of_observing_keep_no_credential_out() {
    let stage = Stage::default();
    let settings = |mode| json!({"mode": mode, "limits": {"maxConnections": 2}});
    let proxy = stage.start(settings("observe"));
    let mut squatters = [proxy.connect(), proxy.connect()];
    assert!(
        squatters
            .iter_mut()
            .all(|squatter| squatter.send(&stage.anonymous()).verdict() == "ok")
    );
    stage.configure(settings("enforce"));
    within(5, "it enforces", || {
        squatters[0].send(&stage.anonymous()).verdict() == "missing_token"
    });
    assert_eq!(proxy.verdict(&stage.call()), "ok");
}

#[test]
fn a_caller_that_hangs_up_in_its_body_is_no_reason_not_to_enforce() {
    let stage = Stage::default();
    let proxy = observing(&stage, json!({}));
    let bytes = stage.call().bytes();
    proxy.connect().write(&bytes[..bytes.len() - 100]).unwrap();
    eventually("it is counted", || {
        proxy.metric("requests_total", &[r#"outcome="abandoned""#]) == 1.0
    });
    assert_eq!(proxy.status()["routes"][0]["lastWouldRefuse"], Value::Null);
    assert!(stage.webhook.take_requests().is_empty());
}
