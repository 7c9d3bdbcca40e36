//! A valid call beside 3,000 connections that say nothing, or next to nothing.

use std::{
    io::Write,
    net::TcpStream,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use integration::*;

const CROWD: usize = 3000;

/// Sends one more byte, and says whether the connection still takes it.
type Trickle = Box<dyn FnMut() -> bool + Send>;

/// A third are silent, a third trickle a handshake, and a third trickle long headers.
fn join(proxy: &Proxy, index: usize) -> Trickle {
    if index % 3 == 2 {
        let Ok(mut connection) = proxy.client.try_connect(proxy.address()) else {
            return Box::new(|| false);
        };
        let _ = connection
            .write(format!("POST /validate HTTP/1.1\r\nX-Slow: {}", "a".repeat(30_000)).as_bytes());
        return Box::new(move || connection.write(b"a").is_ok());
    }
    let mut stream = TcpStream::connect(proxy.address()).unwrap();
    if index % 3 == 1 {
        let _ = stream.write_all(&[0x16, 3, 1, 0x20, 0]);
    }
    Box::new(move || index.is_multiple_of(3) || stream.write_all(&[1]).is_ok())
}

fn slowest_of_100_calls(stage: &Stage, proxy: &Proxy) -> Duration {
    let timed = |call: Call| {
        pause(0.03);
        let start = Instant::now();
        assert_eq!(proxy.verdict(&call), "ok");
        start.elapsed()
    };
    (0..100).map(|_| timed(stage.call())).max().unwrap()
}

pub(crate) fn run() {
    let stage = Stage::default();
    for (name, limit) in [
        ("the default limit", None),
        ("room for all of them", Some(4000)),
    ] {
        let proxy =
            stage.start(json!({"limits": {"maxConnections": limit, "handshakeTimeout": "1m"}}));
        let quiet = slowest_of_100_calls(&stage, &proxy);
        let mut crowd: Vec<_> = (0..CROWD).map(|index| join(&proxy, index)).collect();
        let is_done = AtomicBool::new(false);
        let crowded = std::thread::scope(|scope| {
            scope.spawn(|| {
                for _ in (0..100).take_while(|_| !is_done.load(Relaxed)) {
                    for (index, trickle) in crowd.iter_mut().enumerate() {
                        if !trickle() {
                            *trickle = join(&proxy, index);
                        }
                    }
                    pause(0.1);
                }
            });
            let slowest = slowest_of_100_calls(&stage, &proxy);
            is_done.store(true, Relaxed);
            slowest
        });
        let (held, peak) = (
            proxy.metric("connections", &["anonymous"]),
            proxy.process.memory("VmHWM"),
        );
        println!(
            "crowd, with {name}: the slowest of 100 calls took {crowded:.1?}, against {quiet:.1?} alone; {held} held, peak {peak:.0} MiB"
        );
        assert!(crowded < Duration::from_secs(1));
    }
}
