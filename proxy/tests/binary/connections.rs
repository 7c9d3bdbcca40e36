//! Rightful calls beside floods, bursts and a shortage of descriptors.

use std::{
    net::{SocketAddr, TcpStream},
    process::Command,
    sync::Barrier,
};

use integration::*;
use socket2::{Domain, Socket, Type};

pub(crate) fn connect_from(from: [u8; 4], to: SocketAddr) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from((from, 0)).into()).unwrap();
    socket.connect(&to.into()).unwrap();
    socket.into()
}

/// From 50 loopback addresses, none of them the API server's.
fn silent_connections(to: SocketAddr, count: usize) -> Vec<TcpStream> {
    let connect = |index: usize| connect_from([127, 0, 1, 1 + (index % 50) as u8], to);
    (0..count).map(connect).collect()
}

/// Each call has a new connection, and all are open until the last has its answer.
fn burst(client: &Client, to: SocketAddr, call: &Call, count: usize) -> Vec<String> {
    let start = Barrier::new(count);
    std::thread::scope(|scope| {
        let one = || {
            start.wait();
            let mut connection = client.try_connect(to).expect("lost in its handshake");
            (connection.send(call).verdict(), connection)
        };
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(one)).collect();
        let done: Vec<_> = threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect();
        done.into_iter().map(|(verdict, _)| verdict).collect()
    })
}

#[test]
fn silence_from_many_addresses_goes_before_a_rightful_burst_from_one() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"maxConnections": 100, "handshakeTimeout": "1m"}}));
    let _flood = silent_connections(proxy.address(), 100);
    eventually("the slots are full", || {
        proxy.metric("connections", &["anonymous"]) == 100.0
    });
    pause(1.1);
    assert_eq!(
        burst(&proxy.client, proxy.address(), &stage.call(), 60),
        ["ok"; 60]
    );
}

#[test]
fn a_silent_flood_displaces_no_connection_that_has_said_hello() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"maxConnections": 100, "handshakeTimeout": "1m"}}));
    let spares: Vec<_> = (0..10).map(|_| proxy.connect()).collect();
    let _flood = silent_connections(proxy.address(), 150);
    eventually("the flood is evicted from", || {
        proxy.metric("connections_dropped_total", &["evicted"]) == 60.0
    });
    for mut spare in spares {
        assert_eq!(spare.send(&stage.call()).verdict(), "ok");
    }
}

#[test]
fn every_call_of_a_burst_past_the_limit_gets_an_answer() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"maxConnections": 16}}));
    let mut pooled = proxy.connect();
    assert_eq!(pooled.send(&stage.call()).verdict(), "ok");
    let verdicts = burst(&proxy.client, proxy.address(), &stage.call(), 24);
    let count = |verdict| verdicts.iter().filter(|one| *one == verdict).count();
    assert_eq!([count("ok"), count("overloaded")], [15, 9]);
}

#[test]
fn a_spare_connection_is_kept_like_any_idle_one() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"handshakeTimeout": "2s"}}));
    let mut spare = proxy.connect();
    pause(3.0);
    assert_eq!(proxy.metric("connections", &["anonymous"]), 1.0);
    assert_eq!(spare.send(&stage.call()).verdict(), "ok");
}

#[test]
fn a_slot_ends_with_its_credential() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"maxConnections": 1}}));
    let now = stage.claims("/validate", "*")["iat"].as_i64().unwrap();
    let mut squatter = proxy.connect();
    let about_to_lapse = stage
        .anonymous()
        .token(&stage.token(json!({"exp": now - 54})));
    assert_eq!(squatter.send(&about_to_lapse).verdict(), "ok");
    eventually("the API server gets the slot", || {
        proxy.verdict(&stage.call()) == "ok"
    });
    assert_eq!(squatter.send(&about_to_lapse).verdict(), "expired");
}

#[test]
fn no_subject_can_take_every_slot() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"maxConnections": 4}}));
    let greedy = stage
        .anonymous()
        .token(&stage.token(json!({"sub": "system:serviceaccount:a:b"})));
    let mut held = [(); 4].map(|()| proxy.connect());
    assert!(
        held.iter_mut()
            .all(|connection| connection.send(&greedy).verdict() == "ok")
    );
    assert_eq!(
        [proxy.verdict(&greedy), proxy.verdict(&stage.call())],
        ["overloaded", "ok"]
    );
}

#[test]
fn anonymous_connections_leave_descriptors_for_calls() {
    let (stage, port) = (Stage::default(), free_port());
    let address = SocketAddr::from(([127, 0, 0, 1], port));
    let config = stage
        .configure(json!({"listen": address.to_string(), "limits": {"handshakeTimeout": "1m"}}));
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"ulimit -n 256 && exec "$0" serve --config "$1""#])
        .arg(sidecar_binary())
        .arg(config);
    let proxy = Daemon::start(&mut command).listening_on(port);
    proxy.output_with("the limit on open files is low");
    proxy.output_with("keys loaded");

    let _flood = silent_connections(address, 300);
    pause(1.5);
    assert_eq!(
        burst(&Client::new(&stage.ca.pem()), address, &stage.call(), 30),
        ["ok"; 30]
    );
}

#[test]
fn a_chunked_body_has_one_deadline_for_all_of_it() {
    let stage = Stage::default();
    let proxy = stage.start(json!({"limits": {"bodyTimeout": "3s"}}));
    let bytes = stage.call().body(review_of_size(300_000)).chunked().bytes();
    let mut connection = proxy.connect();
    // The second part moves the body up a size, and no pause is as long as the deadline.
    for part in [&bytes[..10_000], &bytes[10_000..100_000]] {
        connection.write(part).unwrap();
        pause(2.0);
    }
    connection.write(&bytes[100_000..]).unwrap();
    assert_eq!(connection.answer().unwrap().verdict(), "body_timeout");
}
