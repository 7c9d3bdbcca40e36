//! The call to the webhook, made from the caller's own task.
//!
//! hyper's client would need a second task or a channel for each call, and would buffer 400 KB of each answer.
//! So this speaks the little HTTP/1.1 that a trusted neighbour needs, with hyper's own parser. A request is never replayed.

mod error;
mod pool;
mod request;
mod response;
mod tls;

use std::{
    future::poll_fn,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Method, Response};
use hyper::body::Body;
use webhook_auth_proxy_auth::ForwardHead;

pub(crate) use self::{error::Failure, pool::Upstream, tls::TlsError};
use self::{
    pool::Connection,
    request::{Outgoing, WriteError},
    response::{Head, Remaining, Reuse},
};

/// Most answers fit the first read. A longer one streams through in pieces of the second size.
const FIRST_READ: usize = 4 << 10;
const LATER_READS: usize = 16 << 10;
/// What is read of an answer while the request is still being written.
const MAX_EARLY_ANSWER: usize = 64 << 10;

pub(super) enum SendError<E> {
    /// The request's body ended in this error.
    Body(E),
    Webhook(Failure),
}

impl<E, F: Into<Failure>> From<F> for SendError<E> {
    fn from(failure: F) -> Self {
        Self::Webhook(failure.into())
    }
}

/// `upstream` is `None` until the files for its TLS have arrived. Until `was_sent` is set, the caller can safely try again.
pub(super) async fn send<B: Body<Data = Bytes> + Unpin>(
    upstream: Option<&Arc<Upstream>>,
    request: &ForwardHead<'_>,
    body: &mut B,
    was_sent: &mut bool,
) -> Result<Response<AnswerBody>, SendError<B::Error>> {
    let upstream = upstream.ok_or(Failure::NotLoaded)?;
    let mut connection = match upstream.take_idle() {
        Some(connection) => connection,
        None => Box::pin(upstream.connect()).await?,
    };
    let mut outgoing = Outgoing::new(request, body);
    let (mut written, mut head) = (None, None);
    // Both at once, since a webhook may answer before it has read the request, and then stop reading.
    let head = poll_fn(|cx| {
        if written.is_none() {
            written = match outgoing.poll_write(cx, Pin::new(&mut *connection.stream), was_sent) {
                Poll::Pending => None,
                Poll::Ready(Ok(())) => Some(Ok(())),
                Poll::Ready(Err(WriteError::Socket(error))) => Some(Err(error)),
                Poll::Ready(Err(WriteError::Body(error))) => {
                    return Poll::Ready(Err(SendError::Body(error)));
                }
            };
        }
        if head.is_none() {
            head = Some(ready!(poll_head(cx, &mut connection, request.method()))?);
        }
        match head.take_if(|head| written.is_some() || needs_no_more(cx, head, &mut connection)) {
            Some(head) => Poll::Ready(Ok(head)),
            None => Poll::Pending,
        }
    })
    .await?;

    let reuse = if matches!(written, Some(Ok(()))) {
        head.reuse
    } else {
        Reuse::Never
    };
    let body = AnswerBody {
        connection: Some(connection),
        remaining: head.body,
        reuse,
        upstream: Arc::clone(upstream),
    };
    let mut response = Response::new(body);
    *response.status_mut() = head.status;
    *response.headers_mut() = head.headers;
    Ok(response)
}

fn poll_head(
    cx: &mut Context<'_>,
    connection: &mut Connection,
    method: &Method,
) -> Poll<Result<Head, Failure>> {
    loop {
        if ready!(connection.poll_read(cx, FIRST_READ))? == 0 {
            return Poll::Ready(Err(Failure::Closed));
        }
        if let Some(head) = Head::parse(&mut connection.buffer, method)? {
            return Poll::Ready(Ok(head));
        }
    }
}

/// Whether an answer that came early shows that the rest of the request is not wanted: it is an error, or it has ended.
fn needs_no_more(cx: &mut Context<'_>, head: &Head, connection: &mut Connection) -> bool {
    while head.status.is_success() && !head.body.is_all_in(&connection.buffer) {
        if connection.buffer.len() >= MAX_EARLY_ANSWER {
            return false;
        }
        match connection.poll_read(cx, LATER_READS) {
            Poll::Pending => return false,
            Poll::Ready(Ok(0) | Err(_)) => break,
            Poll::Ready(Ok(_)) => {}
        }
    }
    true
}

/// The body of the webhook's answer. Its connection goes back to the pool once it has been read to the end.
pub(crate) struct AnswerBody {
    connection: Option<Connection>,
    remaining: Remaining,
    reuse: Reuse,
    upstream: Arc<Upstream>,
}

impl AnswerBody {
    /// What is left of it, if the webhook has said.
    pub(super) fn length(&self) -> Option<u64> {
        match self.remaining {
            Remaining::Bytes(length) => Some(length),
            _ => None,
        }
    }

    /// All of it, if it came with its head.
    pub(super) fn take_whole(&mut self) -> Option<Bytes> {
        let length = usize::try_from(self.length()?).ok()?;
        let buffer = &mut self.connection.as_mut()?.buffer;
        let whole = (length <= buffer.len()).then(|| buffer.split_to(length).freeze())?;
        self.remaining = Remaining::Bytes(0);
        Some(whole)
    }

    /// `None` at its end.
    pub(super) fn poll_piece(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, Failure>> {
        let Some(connection) = &mut self.connection else {
            return Poll::Ready(Ok(None));
        };
        loop {
            let piece = self.remaining.take(&mut connection.buffer)?;
            if piece.is_some() || self.remaining.is_nothing() {
                return Poll::Ready(Ok(piece));
            }
            let is_closed = match ready!(connection.poll_read(cx, LATER_READS)) {
                // Many TLS servers close without saying so.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => true,
                read => read? == 0,
            };
            if is_closed && self.remaining == Remaining::UntilClose {
                self.remaining = Remaining::Bytes(0);
            } else if is_closed {
                return Poll::Ready(Err(Failure::Closed));
            }
        }
    }
}

impl Drop for AnswerBody {
    fn drop(&mut self) {
        if let Reuse::Allowed(idle_hint) = self.reuse
            && self.remaining.is_nothing()
            && let Some(connection) = self.connection.take()
        {
            self.upstream.keep(connection, idle_hint);
        }
    }
}
