use integration::*;

use crate::upstream::slow;

#[test]
fn sigterm_keeps_serving_through_the_delay_and_sheds_connections() {
    let stage = Stage::default();
    let mut proxy = stage.start(json!({"shutdown": {"delay": "3s"}}));
    let (mut busy, mut idle) = (proxy.connect(), proxy.connect());
    assert_eq!(
        [&mut busy, &mut idle].map(|connection| connection
            .send(&stage.call())
            .header("connection")
            .is_none()),
        [true; 2]
    );
    proxy.process.terminate();
    eventually("it is not ready", || {
        proxy.admin("/readyz").body.contains("draining")
    });
    for answer in [busy.send(&stage.call()), proxy.send(&stage.call())] {
        assert_eq!(
            (answer.status, answer.header("connection")),
            (200, Some("close"))
        );
    }
    assert_eq!(proxy.admin("/livez").status, 200);
    assert!(busy.is_closed() && idle.is_closed());
    assert_eq!(proxy.process.exit_code(), Some(0));
    assert_eq!(proxy.logged("stopped").len(), 1);
}

#[test]
fn a_call_in_flight_is_finished() {
    let stage = Stage::default();
    let (_webhook, settings) = slow(2.5);
    let mut proxy = stage.start(merged(settings, json!({"shutdown": {"delay": "0s"}})));
    let (mut connection, _silent) = (proxy.connect(), proxy.connect());
    connection.write(&stage.call().bytes()).unwrap();
    proxy.process.terminate();
    assert_eq!(
        connection.answer().unwrap().json()["response"]["allowed"],
        true
    );
    assert_eq!(proxy.process.exit_code(), Some(0));
    assert_eq!(
        proxy.logged("stopped").len(),
        1,
        "a silent connection does not hold it until the deadline"
    );
}

#[test]
fn it_exits_0_at_the_deadline_whatever_is_left() {
    let stage = Stage::default();
    let (_webhook, settings) = slow(600.0);
    let mut proxy = stage.start(merged(
        settings,
        json!({"shutdown": {"delay": "0s", "timeout": "1s"}}),
    ));
    let mut connection = proxy.connect();
    connection.write(&stage.call().bytes()).unwrap();
    proxy.process.terminate();
    assert_eq!(proxy.process.exit_code(), Some(0));
    assert_contains(&proxy.process.output(), &["stopped at shutdown.timeout"]);
}

#[test]
fn drain_sheds_connections_at_once_and_serves_until_sigterm() {
    let stage = Stage::default();
    let mut proxy = stage.start(json!({"shutdown": {"delay": "2s"}}));
    let (mut busy, mut idle) = (proxy.connect(), proxy.connect());
    assert_eq!(idle.send(&stage.call()).status, 200);
    cli(&["drain", "--config", &stage.files.arg("config.yaml")], "").succeeds();
    eventually("it drains", || {
        !proxy.logged("draining").is_empty() && proxy.admin("/readyz").status == 503
    });
    assert_eq!(busy.send(&stage.call()).header("connection"), Some("close"));
    assert!(idle.is_closed());
    assert_eq!(proxy.verdict(&stage.call()), "ok");
    proxy.process.terminate();
    assert_eq!(proxy.process.exit_code(), Some(0));
}

#[test]
fn drain_cannot_be_asked_for_over_the_network() {
    let stage = Stage::default();
    let proxy = stage.start(json!({}));
    assert_eq!(proxy.admin("/drain").status, 404);
    cli(&["drain", "--config", "no-such-proxy.yaml"], "")
        .fails_with(&["inside the sidecar's container"]);
    assert_eq!(proxy.admin("/readyz").status, 200);
}
