//! Connections that never say a word, from many loopback addresses.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::JoinHandle,
    time::Duration,
};

use socket2::{Domain, Socket, Type};

pub(crate) const ADDRESSES: usize = 200;
/// Twice the default limit, so that it is the proxy that closes them.
const MAX_OPEN: usize = 2048;
/// 200 a second, which fills the limit in half of `handshakeTimeout`.
const BATCH: usize = 4;
const INTERVAL: Duration = Duration::from_millis(20);

/// Goes on until it is stopped or dropped.
pub(crate) struct Flood {
    running: Sender<()>,
    thread: JoinHandle<usize>,
}

impl Flood {
    pub(crate) fn start(proxy: SocketAddr) -> Self {
        let (running, stop) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let (mut open, mut count) = (VecDeque::new(), 0);
            while stop.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                open.extend((count..count + BATCH).map(|index| connect(index, proxy)));
                open.drain(..open.len().saturating_sub(MAX_OPEN));
                count += BATCH;
            }
            count
        });
        Self { running, thread }
    }

    /// Returns how many connections it made.
    pub(crate) fn stop(self) -> usize {
        drop(self.running);
        self.thread.join().unwrap()
    }
}

fn connect(index: usize, proxy: SocketAddr) -> Socket {
    let source = SocketAddr::from(([127, 0, 1, 1 + (index % ADDRESSES) as u8], 0));
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&source.into()).unwrap();
    socket.connect(&proxy.into()).unwrap();
    socket
}
