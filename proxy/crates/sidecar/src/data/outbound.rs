//! The body that the webhook gets: what a proof lets through, and nothing else.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::time::Instant;
use webhook_auth_proxy_auth::{
    Forward, ForwardBody, ForwardHead, Grounds, Reason, Refusal, Streaming,
};

use super::{
    answer::UID_SEARCH_SIZE, body::RequestBody, budget::Reservation, exchange::Exchange,
    record::Record,
};

pub(super) struct Outbound<'a> {
    call: &'a Exchange<'a>,
    source: &'a mut RequestBody,
    record: &'a mut Record,
    /// `None` when nothing in `source` is left to check.
    check: Option<Box<Streaming>>,
    /// A denial must echo the review's `uid`.
    start: Vec<u8>,
    /// Of `limits.bodyTimeout`. Waiting for the webhook uses none of it.
    time_left: Duration,
    waiting_since: Option<Instant>,
    end_reservation: Option<Reservation>,
}

pub(super) enum Stopped {
    /// The caller hung up, or garbled its framing.
    CutShort,
    Refused(Refusal),
}

impl<'a> Outbound<'a> {
    pub(super) fn new<'h>(
        call: &'a Exchange<'a>,
        proof: Forward<'h>,
        source: &'a mut RequestBody,
        record: &'a mut Record,
    ) -> (ForwardHead<'h>, Self) {
        let (head, body) = proof.into_parts();
        let mut check = None;
        match body {
            ForwardBody::Checked(pieces) => {
                source.replace_with(pieces);
                record.accepted(head.grounds());
            }
            ForwardBody::Streaming(streaming) => check = Some(streaming),
            ForwardBody::Unchecked => {}
        }
        let time_left = call.snapshot.config.limits.body_timeout;
        (
            head,
            Self {
                call,
                source,
                record,
                check,
                start: Vec::new(),
                time_left,
                waiting_since: None,
                end_reservation: None,
            },
        )
    }

    /// Checks what the webhook has not taken, so that the verdict never depends on what the webhook did.
    pub(super) async fn check_the_rest(&mut self) -> Result<(), Stopped> {
        while self.check.is_some() {
            poll_fn(|cx| Pin::new(&mut *self).poll_frame(cx))
                .await
                .transpose()?;
        }
        Ok(())
    }

    /// The body's next bytes that may go on, which may be none.
    fn poll_checked(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, Stopped>> {
        let piece = ready!(self.poll_in_time(cx))?;
        let Some(check) = &mut self.check else {
            return Poll::Ready(Ok(piece.unwrap_or_default()));
        };
        let Some(piece) = piece else {
            let end = check
                .finish(&mut self.record.trail)
                .map_err(Stopped::Refused)?;
            self.check = None;
            self.record.accepted(Grounds::Verified);
            return Poll::Ready(Ok(end));
        };
        let wanted = UID_SEARCH_SIZE - self.start.len();
        self.start
            .extend_from_slice(&piece[..wanted.min(piece.len())]);
        let released = check.feed(piece).map_err(Stopped::Refused)?;
        if check.is_holding() && self.end_reservation.is_none() {
            self.end_reservation = Some(self.reserve_for_the_end().map_err(Stopped::Refused)?);
        }
        Poll::Ready(Ok(released))
    }

    fn poll_in_time(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Stopped>> {
        if let Poll::Ready(frame) = Pin::new(&mut *self.source).poll_frame(cx) {
            let waited = self
                .waiting_since
                .take()
                .map_or(Duration::ZERO, |since| since.elapsed());
            self.time_left = self.time_left.saturating_sub(waited);
            let frame = frame.transpose().or(Err(Stopped::CutShort))?;
            return Poll::Ready(Ok(frame.map(|frame| frame.into_data().unwrap_or_default())));
        }
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        let deadline = self
            .call
            .last_moment_to_answer()
            .min(since + self.time_left);
        ready!(self.call.peer.timer.poll_until(deadline, cx));
        let missing = format!("all but {} bytes", self.source.size_hint().lower());
        let refusal = Refusal::new(Reason::BodyTimeout, "the whole body in time", missing);
        Poll::Ready(Err(Stopped::Refused(refusal)))
    }

    /// Whitespace after the document is held, and there can be any amount of it.
    fn reserve_for_the_end(&self) -> Result<Reservation, Refusal> {
        let bytes = self.source.size_hint().lower() as usize;
        self.call
            .snapshot
            .admission_budget
            .try_reserve(bytes)
            .ok_or_else(|| {
                Refusal::new(
                    Reason::Overloaded,
                    format!("room for {bytes} bytes after the review"),
                    "none",
                )
            })
    }
}

impl Body for Outbound<'_> {
    type Data = Bytes;
    type Error = Stopped;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Stopped>>> {
        if self.check.is_none() {
            let frame = Pin::new(&mut *self.source).poll_frame(cx);
            self.record.is_awaiting_body = frame.is_pending();
            return frame.map_err(|_| Stopped::CutShort);
        }
        let piece = ready!(self.poll_checked(cx));
        if piece.is_err() {
            let start = std::mem::take(&mut self.start);
            self.source.put_back(start.into());
        }
        Poll::Ready(Some(piece.map(Frame::data)))
    }

    /// Only right before the first piece, which is when the request's head is written.
    fn size_hint(&self) -> SizeHint {
        self.source.size_hint()
    }
}
