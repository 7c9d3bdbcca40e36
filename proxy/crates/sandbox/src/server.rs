use std::{io, net::SocketAddr, path::Path, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, UnixListener},
    task::{AbortHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

/// A request as it arrived. Its extensions hold the peer's `SocketAddr`, if it has one.
pub type Seen = Request<Bytes>;
pub type Reply = Response<Full<Bytes>>;

/// An HTTP server around a function. Dropping it closes the port and every connection.
pub struct TestServer {
    pub port: u16,
    task: AbortHandle,
}

impl TestServer {
    pub async fn tcp<F: Future<Output = Reply> + Send + 'static>(
        address: &str,
        tls: Option<Arc<ServerConfig>>,
        handler: impl Fn(Seen) -> F + Clone + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let port = listener.local_addr()?.port();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, peer)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                let (tls, handler) = (tls.clone(), handler.clone());
                connections.spawn(async move {
                    let Some(tls) = tls else {
                        return converse(stream, Some(peer), handler).await;
                    };
                    if let Ok(stream) = TlsAcceptor::from(tls).accept(stream).await {
                        converse(stream, Some(peer), handler).await;
                    }
                });
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self {
            port,
            task: task.abort_handle(),
        })
    }

    pub async fn unix<F: Future<Output = Reply> + Send + 'static>(
        path: &Path,
        handler: impl Fn(Seen) -> F + Clone + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = UnixListener::bind(path)?;
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(converse(stream, None, handler.clone()));
            }
        });
        Ok(Self {
            port: 0,
            task: task.abort_handle(),
        })
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn converse<F: Future<Output = Reply>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Option<SocketAddr>,
    handler: impl Fn(Seen) -> F,
) {
    let service = service_fn(|request: Request<Incoming>| async {
        let (mut head, body) = request.into_parts();
        if let Some(peer) = peer {
            head.extensions.insert(peer);
        }
        let body = body.collect().await?.to_bytes();
        Ok::<_, hyper::Error>(handler(Request::from_parts(head, body)).await)
    });
    // Above what the proxy passes on.
    let _ = http1::Builder::new()
        .max_headers(2048)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}
