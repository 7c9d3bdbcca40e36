//! A TLS client that presents the heaviest certificate chain that the proxy takes. Nobody needs to trust it.

use std::{
    fmt, io,
    net::{SocketAddr, TcpStream},
    sync::Arc,
    time::Duration,
};

use integration::*;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    sign::{CertifiedKey, SingleCertAndKey},
    version::TLS12,
};

/// How many certificates follow the caller's own, and the size of each, heaviest first.
/// A handshake message has room for 64 KiB, and each certificate costs an allocation beside its bytes.
const CHAINS: [(usize, usize); 4] = [(16_000, 1), (4, 16_000), (4, 3_900), (0, 0)];

pub(crate) type Stream = StreamOwned<ClientConnection, TcpStream>;

pub(crate) struct HeavyClient {
    config: Arc<ClientConfig>,
    count: usize,
    size: usize,
}

impl HeavyClient {
    pub(crate) fn accepted_by(proxy: &Proxy, ca: &Ca) -> Self {
        CHAINS
            .into_iter()
            .map(|(count, size)| Self::new(ca, count, size))
            .find(|client| client.connect(proxy.address()).is_ok())
            .expect("no handshake succeeds")
    }

    fn new(ca: &Ca, count: usize, size: usize) -> Self {
        let own = Ca::new("anyone").unwrap().issue(&["anyone"]).unwrap();
        let mut chain = certificates(own.cert.as_bytes()).unwrap();
        chain.extend(vec![vec![0; size].into(); count]);
        let key = private_key(own.key.as_bytes()).unwrap();
        let identity = CertifiedKey::new(
            chain,
            provider().key_provider.load_private_key(key).unwrap(),
        );
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(ca.pem().as_bytes()).unwrap());
        // TLS 1.2 spends the fewest bytes on each certificate, and its client learns of a refusal within the handshake.
        let config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS12])
            .unwrap()
            .with_root_certificates(roots)
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        Self {
            config: Arc::new(config),
            count,
            size,
        }
    }

    pub(crate) fn connect(&self, address: SocketAddr) -> io::Result<Stream> {
        let mut socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(60)))?;
        socket.set_write_timeout(Some(Duration::from_secs(60)))?;
        let name = "hook.demo.svc".try_into().unwrap();
        let mut tls = ClientConnection::new(Arc::clone(&self.config), name).unwrap();
        tls.complete_io(&mut socket)?;
        Ok(StreamOwned::new(tls, socket))
    }
}

impl fmt::Display for HeavyClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "chains of {} x {} bytes", self.count, self.size)
    }
}
