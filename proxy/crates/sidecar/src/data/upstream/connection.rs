//! One HTTP connection to the webhook. It has no task of its own: the call that uses it drives it.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
};

use http::{Request, Response};
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use tokio::task::unconstrained;
use webhook_auth_proxy_auth::lock::Lock;

use super::{
    error::Failure,
    wire::{Progress, Stream, Wire},
};
use crate::data::outbound::Outbound;

/// Bounds an answer's head, and what a connection buffers in each direction.
const MAX_BUFFER: usize = 256 << 10;
const MAX_HEADERS: usize = 1024;

pub(super) struct Connection {
    sender: http1::SendRequest<Outbound>,
    /// `None` once it has closed.
    driver: Option<http1::Connection<TokioIo<Wire>, Outbound>>,
    progress: Arc<Lock<Progress>>,
}

pub(super) enum SendError {
    /// The connection had closed already, and none of the request was written.
    Returned(Box<Request<Outbound>>),
    Failed(Failure),
}

impl Connection {
    pub(super) async fn over(stream: Box<dyn Stream>) -> Result<Box<Self>, Failure> {
        let progress = Arc::default();
        let wire = Wire {
            stream,
            progress: Arc::clone(&progress),
            is_new: true,
        };
        // As lenient as the API server's own client.
        let (sender, driver) = http1::Builder::new()
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_BUFFER)
            .handshake(TokioIo::new(wire))
            .await?;
        Ok(Box::new(Self {
            sender,
            driver: Some(driver),
            progress,
        }))
    }

    /// Ends with the answer's head. The request may still be on its way then.
    pub(super) async fn send(
        &mut self,
        request: Request<Outbound>,
    ) -> Result<Response<Incoming>, SendError> {
        *self.progress.lock() = Progress::of_new_call();
        let mut answer = pin!(self.sender.try_send_request(request));
        let answer = poll_fn(|cx| {
            self.drive(cx);
            without_waking(|cx| answer.as_mut().poll(cx))
        });
        answer
            .await
            .map_err(|mut error| match error.take_message() {
                Some(request) => SendError::Returned(Box::new(request)),
                None if !self.progress.lock().has_written => SendError::Failed(Failure::Unsent),
                None => SendError::Failed(error.into_error().into()),
            })
    }

    /// Writes and reads what it can. hyper reports an error through the answer or its body.
    pub(super) fn drive(&mut self, cx: &mut Context<'_>) {
        if let Some(driver) = &mut self.driver
            && Pin::new(driver).poll(cx).is_ready()
        {
            self.driver = None;
        }
    }

    /// After an answer: whether the webhook has also taken the whole request, and keeps the connection open.
    pub(super) fn is_between_calls(&mut self) -> bool {
        self.is_quiet() && !self.progress.lock().is_blocked
    }

    /// Whether the last call is over, and the webhook has neither closed the connection nor sent anything unasked.
    pub(super) fn is_quiet(&mut self) -> bool {
        let _ = without_waking(|cx| {
            self.drive(cx);
            Poll::Ready(())
        });
        self.driver.is_some() && self.sender.is_ready()
    }
}

/// Looks at something that only [`Connection::drive`] moves on. Waking this very task for it would cost a whole extra poll.
pub(super) fn without_waking<T>(poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
    // Otherwise tokio may say "pending" only to make the task yield.
    pin!(unconstrained(poll_fn(poll))).poll(&mut Context::from_waker(Waker::noop()))
}
