//! Connections to the webhook, kept for the next call.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use webhook_auth_proxy_config::{self as config, UpstreamAddress};

use super::{
    connection::{Connection, Unreachable},
    tls,
};
use webhook_auth_proxy_auth::lock::Lock;

/// Node closes an idle connection after 5 s. Closing first means that no call races that close.
const MAX_IDLE: Duration = Duration::from_secs(3);

pub(crate) struct Upstream {
    address: UpstreamAddress,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    /// Newest last, and taken from there, so that spare connections age and go.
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

    pub(crate) fn files(settings: &config::Upstream) -> Vec<&std::path::Path> {
        settings.tls.as_ref().map(tls::files).unwrap_or_default()
    }

    pub(super) fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.lock();
        let newest = idle
            .iter()
            .rposition(|(connection, _)| connection.sender.is_ready())?;
        let (connection, since) = idle.remove(newest);
        (since.elapsed() < MAX_IDLE).then_some(connection)
    }

    pub(crate) fn close_idle(&self) {
        self.idle.lock().retain(|(connection, since)| {
            !connection.sender.is_closed() && since.elapsed() < MAX_IDLE
        });
    }

    pub(super) async fn connect(&self) -> Result<Connection, Unreachable> {
        let (host, port) = match &self.address {
            UpstreamAddress::Tcp { host, port } => (host.as_str(), *port),
            UpstreamAddress::Unix(path) => {
                let stream = UnixStream::connect(path).await;
                return Connection::over(stream.map_err(|error| Unreachable::Connect {
                    address: path.display().to_string(),
                    error,
                })?)
                .await;
            }
        };
        let describe = |error| Unreachable::Connect {
            address: format!("{host} port {port}"),
            error,
        };
        let stream = TcpStream::connect((host, port)).await.map_err(describe)?;
        stream.set_nodelay(true).map_err(describe)?;
        match &self.tls {
            Some((connector, name)) => {
                Connection::over(
                    connector
                        .connect(name.clone(), stream)
                        .await
                        .map_err(describe)?,
                )
                .await
            }
            None => Connection::over(stream).await,
        }
    }

    pub(super) fn relay(self: &Arc<Self>, body: Incoming, connection: Connection) -> Relayed {
        Relayed {
            body,
            has_ended: false,
            connection: Some(connection),
            upstream: Arc::clone(self),
        }
    }
}

/// The webhook's answer as it streams through. Its connection goes back to the pool if it was read to the end.
pub(crate) struct Relayed {
    body: Incoming,
    has_ended: bool,
    connection: Option<Connection>,
    upstream: Arc<Upstream>,
}

impl Body for Relayed {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.has_ended = frame.is_none();
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended || self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Relayed {
    fn drop(&mut self) {
        if let Some(connection) = self
            .connection
            .take()
            .filter(|connection| self.is_end_stream() && !connection.sender.is_closed())
        {
            connection.set_deadline(None);
            self.upstream.idle.lock().push((connection, Instant::now()));
        }
    }
}
