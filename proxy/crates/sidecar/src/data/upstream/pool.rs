//! Connections to the webhook, kept for the next call.

use std::{
    io,
    path::Path,
    pin::pin,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use bytes::BytesMut;
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    net::{TcpStream, UnixStream},
    time::sleep,
};
use tokio_rustls::TlsConnector;
use webhook_auth_proxy_auth::lock::Lock;
use webhook_auth_proxy_config::{self as config, UpstreamAddress};

use super::{error::Failure, tls};

/// Node closes an idle connection after 5 s. Closing first means that no call races that close.
const MAX_IDLE: Duration = Duration::from_secs(3);
const BACKLOG_RETRY: Duration = Duration::from_millis(5);

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub(super) struct Connection {
    pub stream: Box<dyn Stream>,
    /// Read, and not yet taken.
    pub buffer: BytesMut,
}

impl Connection {
    fn over(stream: impl Stream + 'static) -> Self {
        Self {
            stream: Box::new(stream),
            buffer: BytesMut::new(),
        }
    }

    /// Reads up to about `size` bytes more. 0 is the end of the stream.
    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        size: usize,
    ) -> Poll<io::Result<usize>> {
        if self.buffer.capacity() - self.buffer.len() < size / 2 {
            self.buffer.reserve(size);
        }
        pin!(self.stream.read_buf(&mut self.buffer)).poll(cx)
    }

    /// Whether the webhook has neither closed it nor sent anything unasked. The runtime knows without a system call.
    fn is_quiet(&mut self) -> bool {
        let cx = &mut Context::from_waker(Waker::noop());
        pin!(self.stream.read(&mut [0])).poll(cx).is_pending()
    }
}

pub(crate) struct Upstream {
    address: UpstreamAddress,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    /// Each with the end of its life. Newest last, and taken from there, so that spare connections age and go.
    idle: Lock<Vec<(Connection, Instant)>>,
}

impl Upstream {
    /// `files` are the contents of [`Self::files`].
    pub(crate) fn new(
        settings: &config::Upstream,
        files: &[Vec<u8>],
    ) -> Result<Self, tls::TlsError> {
        let tls = settings
            .tls
            .as_ref()
            .map(|settings| tls::connector(settings, files))
            .transpose()?;
        Ok(Self {
            address: settings.address.clone(),
            tls,
            idle: Lock::default(),
        })
    }

    pub(crate) fn files(settings: &config::Upstream) -> Vec<&Path> {
        settings.tls.as_ref().map(tls::files).unwrap_or_default()
    }

    pub(super) fn take_idle(&self) -> Option<Connection> {
        loop {
            let (mut connection, end) = self.idle.lock().pop()?;
            if Instant::now() < end && connection.is_quiet() {
                return Some(connection);
            }
        }
    }

    /// `idle_hint` is how long the webhook says that it keeps the connection.
    pub(super) fn keep(&self, connection: Connection, idle_hint: Option<Duration>) {
        let max_idle = idle_hint.map_or(MAX_IDLE, |hint| MAX_IDLE.min(hint / 2));
        if connection.buffer.is_empty() {
            self.idle
                .lock()
                .push((connection, Instant::now() + max_idle));
        }
    }

    pub(crate) fn close_idle(&self) {
        let now = Instant::now();
        // They are closed once the lock is free again, since calls wait for it.
        let _expired: Vec<_> = self
            .idle
            .lock()
            .extract_if(.., |(_, end)| *end <= now)
            .collect();
    }

    pub(super) async fn connect(&self) -> Result<Connection, Failure> {
        match &self.address {
            UpstreamAddress::Tcp { host, port } => {
                let connected = self.connect_tcp(host, *port).await;
                connected.map_err(|error| Failure::Connect {
                    address: format!("{host} port {port}"),
                    error,
                })
            }
            UpstreamAddress::Unix(path) => {
                let connected = connect_unix(path).await;
                connected.map_err(|error| Failure::Connect {
                    address: path.display().to_string(),
                    error,
                })
            }
        }
    }

    async fn connect_tcp(&self, host: &str, port: u16) -> io::Result<Connection> {
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((connector, name)) => {
                Connection::over(connector.connect(name.clone(), stream).await?)
            }
            None => Connection::over(stream),
        })
    }
}

/// With a full backlog TCP would wait, and a Unix socket fails at once.
async fn connect_unix(path: &Path) -> io::Result<Connection> {
    loop {
        match UnixStream::connect(path).await {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(BACKLOG_RETRY).await,
            result => return result.map(Connection::over),
        }
    }
}
