//! The most memory that callers without a credential can make the proxy hold, against the figure in docs/security.md.
//!
//! Every anonymous slot holds the heaviest certificate chain and the largest headers, and the conversion budget is full.
//! What else a connection holds depends on where its call stops, so each [`Stall`] has a wave of its own.
//! Unknown keys add nothing: a conversion is refused at its first one.
//!
//! The allocator keeps most of what a wave frees. All waves meet one process, so memory that is not used again adds up.

use std::io::Write;

use integration::*;
use tokio::sync::RwLock;

use crate::heavy_client::{HeavyClient, Stream};

// The default limits, and the sizes at which a body changes its lane in the budget.
const CONNECTIONS: usize = 1024;
const MAX_HEADER_SIZE: usize = 64 << 10;
const MAX_HEADERS: usize = 1024;
const MAX_CONVERSION_SIZE: usize = 64 << 20;
const TINY: usize = 16 << 10;
const SMALL: usize = 256 << 10;
const SMALL_LANE: usize = 8 << 20;
const GROWING_LANE: usize = 16 << 20;

/// Less than this share of the stated figure means that the figure or this benchmark is out of date.
const NEARLY: f64 = 0.85;

/// The webhook answers nobody while this is locked for writing.
static WEBHOOK: RwLock<()> = RwLock::const_new(());

#[derive(Clone, Copy, Debug)]
enum Stall {
    /// The body waits for room in the budget, with the scanner in a long text and every read buffer full.
    AwaitingBudget,
    /// The body needs no room, and its trailers never end.
    InTrailers,
    /// The webhook has yet to answer, so the headers are held twice, and the next request is already there.
    AwaitingWebhook,
    /// An answer of 1 MB is never read, and the next request is already there.
    UnreadAnswer,
}

pub(crate) fn run() {
    let stated = stated_figure();
    let (stage, answer) = (Stage::default(), Reply::new(vec![b' '; 1_000_000].into()));
    let webhook = block_on(TestServer::tcp("127.0.0.1:0", None, move |_| {
        let answer = answer.clone();
        async move {
            drop(WEBHOOK.read().await);
            answer
        }
    }))
    .unwrap();
    // The longer timeout raises no bound. It lets a slow machine get there.
    let proxy = stage.start(json!({
        "upstream": {"url": format!("http://127.0.0.1:{}", webhook.port)},
        "limits": {"bodyTimeout": "1m"},
    }));
    let before = proxy.process.memory("VmRSS");
    let client = HeavyClient::accepted_by(&proxy, &stage.ca);
    await_no_connections(&proxy);
    println!("memory: {before:.0} MiB at first; the proxy takes {client}");

    for stall in [
        Stall::AwaitingBudget,
        Stall::InTrailers,
        Stall::AwaitingWebhook,
        Stall::UnreadAnswer,
    ] {
        wave(stall, &client, &proxy);
    }
    let worst = proxy.process.memory("VmHWM");
    println!("memory: the worst case is {worst:.0} MiB, and docs/security.md states {stated}");
    assert!(worst <= stated, "the stated figure is passed");
    assert!(worst >= NEARLY * stated, "the stated figure is not reached");
}

fn stated_figure() -> f64 {
    let doc = read("docs/security.md");
    let figure = doc
        .split_once("can make the proxy hold up to ")
        .and_then(|(_, rest)| rest.split_once(" MiB"));
    let (figure, _) = figure.expect("docs/security.md states no worst case");
    figure.replace(',', "").parse().unwrap()
}

fn wave(stall: Stall, client: &HeavyClient, proxy: &Proxy) {
    let ended_calls = || proxy.metric("requests_total", &[]);
    let ended_before = ended_calls();
    let connect = |_| client.connect(proxy.address()).unwrap();
    let mut connections: Vec<_> = (0..CONNECTIONS).map(connect).collect();
    let (holders, others) = connections.split_at_mut(2 + SMALL_LANE / SMALL);
    fill_budget(proxy, holders);
    let silence = matches!(stall, Stall::AwaitingWebhook).then(|| WEBHOOK.blocking_write());
    let bytes = stall.bytes();
    for connection in others {
        send(connection, &bytes);
    }
    let held = settled_memory(proxy);
    let open = proxy.metric("connections", &["anonymous"]);
    assert_eq!(
        open, CONNECTIONS as f64,
        "{stall:?}: a connection has ended"
    );
    assert_eq!(ended_calls(), ended_before, "{stall:?}: a call has ended");

    drop((connections, silence));
    await_no_connections(proxy);
    let after = settled_memory(proxy);
    println!("memory, {stall:?}: {held:.0} MiB held, {after:.0} after");
    assert_eq!(proxy.metric("buffered_bytes", &[]), 0.0);
    assert!(
        held - after > NEARLY * (MAX_CONVERSION_SIZE >> 20) as f64,
        "the budget's memory did not go back to the kernel"
    );
}

fn await_no_connections(proxy: &Proxy) {
    within(90, "every connection is closed", || {
        proxy.metric("connections", &[]) == 0.0
    });
}

fn send(stream: &mut Stream, bytes: &[u8]) {
    stream.write_all(bytes).unwrap();
    stream.flush().unwrap();
}

/// One body takes the lane for chunked ones, one the whole budget, and the rest the lane for small ones. Each lacks its end.
fn fill_budget(proxy: &Proxy, holders: &mut [Stream]) {
    let (growing, holders) = holders.split_first_mut().unwrap();
    let bytes = with_largest_headers(conversion(GROWING_LANE).chunked()).bytes();
    send(growing, &bytes[..bytes.len() - "\r\n0\r\n\r\n".len()]);
    let sizes = std::iter::once(MAX_CONVERSION_SIZE).chain(std::iter::repeat(SMALL));
    for (connection, size) in holders.iter_mut().zip(sizes) {
        let bytes = with_largest_headers(conversion(size)).bytes();
        send(connection, &bytes[..bytes.len() - 1]);
    }
    eventually("the budget is full", || {
        proxy.metric("buffered_bytes", &[])
            == (GROWING_LANE + MAX_CONVERSION_SIZE + SMALL_LANE) as f64
    });
}

impl Stall {
    fn bytes(self) -> Vec<u8> {
        match self {
            Self::AwaitingBudget => {
                let body = format!(r#"{{"request":{{"uid":"{}"#, "a".repeat(SMALL / 2));
                let head = with_largest_headers(Call::post("", "").chunked()).head();
                [head, format!("{SMALL:x}\r\n{body}").into()].concat()
            }
            Self::InTrailers => {
                let mut bytes = with_largest_headers(conversion(TINY).chunked()).bytes();
                bytes.truncate(bytes.len() - "\r\n".len());
                bytes.extend(format!("X-Trailer: {}", "a".repeat(MAX_HEADER_SIZE - 100)).bytes());
                bytes
            }
            Self::AwaitingWebhook | Self::UnreadAnswer => {
                with_largest_headers(conversion(TINY)).bytes().repeat(2)
            }
        }
    }
}

fn conversion(size: usize) -> Call {
    let start = r#"{"kind":"ConversionReview","apiVersion":"apiextensions.k8s.io/v1","request":{"uid":"1","objects":[""#;
    let end = r#""]}}"#;
    let filler = "a".repeat(size - start.len() - end.len());
    Call::post("", [start, &filler, end].concat())
}

/// As many as are allowed, with the call's own three. A name is copied when it is parsed, so the bytes are in the names.
fn with_largest_headers(call: Call) -> Call {
    const COUNT: usize = MAX_HEADERS - 3;
    let filler = "a".repeat((MAX_HEADER_SIZE - 200) / COUNT - "0000: 1\r\n".len());
    (0..COUNT).fold(call.target("/convert?timeout=60s"), |call, index| {
        call.header(&format!("{index:04}{filler}"), "1")
    })
}

/// Resident memory, once it has stood still for two seconds.
fn settled_memory(proxy: &Proxy) -> f64 {
    let mut last = 0.0;
    eventually("memory settles", || {
        pause(2.0);
        let previous = std::mem::replace(&mut last, proxy.process.memory("VmRSS"));
        (last - previous).abs() < 0.1
    });
    last
}
