//! One connection to the webhook, which no call can hold beyond its caller's timeout.

use std::{io, sync::Arc, time::Duration};

use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::AbortHandle,
    time::{Instant, sleep},
};

use crate::{data::body::RequestBody, files::causes};
use webhook_auth_proxy_auth::lock::Lock;

/// Looking now and then is cheaper than a timer for each call, and lets `upstream_timeout` come first.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(super) enum Unreachable {
    #[error("its CA, pin or client certificate is not loaded")]
    NotLoaded,
    #[error("{address}: {error}")]
    Connect { address: String, error: io::Error },
    #[error("{}", causes(.0))]
    Http(hyper::Error),
}

pub(super) struct Connection {
    pub sender: SendRequest<RequestBody>,
    deadline: Arc<Lock<Option<Instant>>>,
    driver: AbortHandle,
}

impl Connection {
    pub(super) async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<Self, Unreachable> {
        let (sender, http) = http1::handshake(TokioIo::new(stream))
            .await
            .map_err(Unreachable::Http)?;
        let deadline = Arc::<Lock<Option<Instant>>>::default();
        let watched = Arc::clone(&deadline);
        let overdue = async move {
            while watched
                .lock()
                .is_none_or(|deadline| deadline.elapsed() < GRACE)
            {
                sleep(GRACE).await;
            }
        };
        let driver = tokio::spawn(async {
            tokio::select! {
                biased;
                _ = http => {}
                () = overdue => {}
            }
        });
        Ok(Self {
            sender,
            deadline,
            driver: driver.abort_handle(),
        })
    }

    /// Otherwise a caller that never reads its answer would block the webhook's handler.
    pub(super) fn set_deadline(&self, deadline: Option<Instant>) {
        *self.deadline.lock() = deadline;
    }
}

impl Drop for Connection {
    /// hyper would first finish writing, and keep the body's share of the budget until the webhook reads it.
    fn drop(&mut self) {
        if !self.sender.is_ready() {
            self.driver.abort();
        }
    }
}
