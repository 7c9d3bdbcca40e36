//! A new socket to the webhook.

use std::{io, path::Path, time::Duration};

use rustls::pki_types::ServerName;
use tokio::{
    net::{TcpStream, UnixStream},
    time::sleep,
};
use tokio_rustls::TlsConnector;
use webhook_auth_proxy_config::{self as config, UpstreamAddress};

use super::{error::Failure, tls, wire::Stream};

const BACKLOG_RETRY: Duration = Duration::from_millis(5);

pub(super) struct Dialer {
    address: UpstreamAddress,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

impl Dialer {
    pub(super) fn new(
        settings: &config::Upstream,
        files: &[Vec<u8>],
    ) -> Result<Self, tls::TlsError> {
        let tls = settings.tls.as_ref();
        Ok(Self {
            address: settings.address.clone(),
            tls: tls.map(|tls| tls::connector(tls, files)).transpose()?,
        })
    }

    pub(super) async fn dial(&self) -> Result<Box<dyn Stream>, Failure> {
        let (dialled, address) = match &self.address {
            UpstreamAddress::Tcp { host, port } => {
                (self.tcp(host, *port).await, format!("{host} port {port}"))
            }
            UpstreamAddress::Unix(path) => (unix(path).await, path.display().to_string()),
        };
        dialled.map_err(|error| Failure::Connect { address, error })
    }

    async fn tcp(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((connector, name)) => Box::new(connector.connect(name.clone(), stream).await?),
            None => Box::new(stream),
        })
    }
}

/// With a full backlog TCP would wait, and a Unix socket fails at once.
async fn unix(path: &Path) -> io::Result<Box<dyn Stream>> {
    loop {
        match UnixStream::connect(path).await {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => sleep(BACKLOG_RETRY).await,
            result => return Ok(Box::new(result?)),
        }
    }
}
