//! One caller's connection, from the handshake to a close that loses no answer.

use std::{
    convert::Infallible,
    fmt::Display,
    net::IpAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_rustls::TlsAcceptor;
use webhook_auth_proxy_auth::PeerCertificate;

use super::{exchange::Peer, listener, pipeline, process::Process, slots::ConnectionSlot};
use crate::{
    lifecycle::Phase,
    telemetry::{
        log::{Permit, Throttle},
        metric,
    },
};

/// Above the API server's 90 s, so that it is the one to close an idle connection and no call races the close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a connection that is new at shutdown has for its first request.
const LAST_CALL: Duration = Duration::from_secs(1);
const LINGER: Duration = Duration::from_secs(2);
/// One whole TLS record. rustls alone would read it with five system calls.
const READ_BUFFER: usize = 17 << 10;

pub(crate) async fn accept(listener: TcpListener, process: Arc<Process>) {
    let mut closing = pin!(process.lifecycle.reached(Phase::Closing));
    loop {
        let (stream, peer) = tokio::select! {
            accepted = listener::next(&listener, &process.slots) => accepted,
            () = &mut closing => break,
        };
        spawn(stream, peer, &process);
    }
    // Closing the socket would reset the connections that the kernel has already accepted.
    let Ok(listener) = listener.into_std() else {
        return;
    };
    for (stream, peer) in std::iter::from_fn(|| listener.accept().ok()).take(1024) {
        if let Ok(stream) = stream
            .set_nonblocking(true)
            .and_then(|()| TcpStream::from_std(stream))
        {
            spawn(stream, peer.ip().to_canonical(), &process);
        }
    }
}

fn spawn(stream: TcpStream, peer: IpAddr, process: &Arc<Process>) {
    let slot = process
        .slots
        .take(peer, process.snapshot.load().config.limits.max_connections);
    let process = Arc::clone(process);
    tokio::spawn(async move {
        tokio::select! {
            biased;
            () = converse(stream, &slot, &process) => {}
            () = slot.evicted() => {}
        }
    });
}

async fn converse(stream: TcpStream, slot: &ConnectionSlot, process: &Process) {
    let (acceptor, limits) = {
        let snapshot = process.snapshot.load();
        (
            TlsAcceptor::from(Arc::clone(&snapshot.tls)),
            snapshot.config.limits.clone(),
        )
    };
    let first_deadline = Instant::now() + limits.handshake_timeout;
    let too_slow = || async {
        tokio::select! {
            () = sleep_until(first_deadline) => {}
            () = async { process.lifecycle.reached(Phase::Closing).await; sleep(LAST_CALL).await } => {}
        }
        report(
            slot,
            "slow_start",
            &"no request within limits.handshakeTimeout",
        );
    };

    // Until the first byte, a connection costs no buffers.
    let handshake = async {
        stream.readable().await?;
        acceptor
            .accept(BufReader::with_capacity(READ_BUFFER, stream))
            .await
    };
    let mut tls = tokio::select! {
        result = Box::pin(handshake) => match result {
            Ok(tls) => Box::new(tls),
            // A TCP probe or a port scan.
            Err(error) if error.kind() != std::io::ErrorKind::InvalidData => return,
            Err(error) => return report(slot, "handshake", &error),
        },
        () = too_slow() => return,
    };
    let chain = tls.get_ref().1.peer_certificates().unwrap_or_default();
    let peer = &Peer {
        slot,
        certificate: PeerCertificate::new(chain.to_vec()),
    };

    let (has_request, first_request) = (AtomicBool::new(false), Notify::new());
    let service = service_fn(|request| {
        if !has_request.swap(true, Relaxed) {
            first_request.notify_one();
        }
        async { Ok::<_, Infallible>(pipeline::handle(process, peer, request).await) }
    });
    let retirement = async {
        tokio::select! {
            () = first_request.notified() => process.lifecycle.reached(Phase::Shedding).await,
            () = too_slow() => {}
        }
    };
    let mut http = Box::pin(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_header_size(limits.max_header_size)
            .max_buf_size(limits.max_header_size + READ_BUFFER)
            .auto_date_header(false)
            .serve_connection(TokioIo::new(&mut *tls), service),
    );
    let result = tokio::select! {
        biased;
        result = &mut http => result,
        () = retirement => {
            http.as_mut().graceful_shutdown();
            // hyper would wait for the rest of a first request that is trickling in.
            if has_request.load(Relaxed) { (&mut http).await } else { Ok(()) }
        }
    };
    drop(http);
    match result {
        Err(error) if error.is_parse_too_large() => {
            report(slot, "header_size", &"headers above limits.maxHeaderSize")
        }
        Err(error) if error.is_parse() => report(slot, "not_http", &error),
        _ => {}
    }

    // Closing with unread bytes sends a reset, which can destroy the answer before the caller reads it.
    let linger = async {
        tls.shutdown().await?;
        tokio::io::copy_buf(tls.get_mut().0, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, linger).await;
}

fn report(slot: &ConnectionSlot, cause: &'static str, error: &dyn Display) {
    static THROTTLE: Throttle = Throttle::new();
    metrics::counter!(metric::CONNECTIONS_DROPPED, "cause" => cause).increment(1);
    if let Permit::Emit { suppressed } = THROTTLE.allow(std::time::Instant::now()) {
        tracing::warn!(peer = %slot.address, cause, error = error.to_string(), suppressed, "connection dropped");
    }
}
