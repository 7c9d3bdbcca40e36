//! An answer that streams through. The call's outcome is open until its last byte.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use super::{record::Record, upstream::AnswerBody};

pub(crate) struct Relay {
    body: AnswerBody,
    record: Record,
}

/// Makes hyper cut the connection, so that half an answer does not look whole.
#[derive(Debug, thiserror::Error)]
#[error("the webhook's answer broke off")]
pub(crate) struct BrokeOff;

impl Relay {
    pub(super) fn new(body: AnswerBody, mut record: Record) -> Self {
        record.await_caller();
        Self { body, record }
    }
}

impl Body for Relay {
    type Data = Bytes;
    type Error = BrokeOff;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BrokeOff>>> {
        match self.body.poll_piece(cx) {
            Poll::Pending => {
                self.record.await_webhook();
                Poll::Pending
            }
            Poll::Ready(Ok(piece)) => {
                if self.is_end_stream() {
                    self.record.complete();
                } else {
                    self.record.await_caller();
                }
                Poll::Ready(piece.map(|piece| Ok(Frame::data(piece))))
            }
            Poll::Ready(Err(failure)) => {
                self.record.failed(failure.into());
                Poll::Ready(Some(Err(BrokeOff)))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.body.length() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.body
            .length()
            .map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}
