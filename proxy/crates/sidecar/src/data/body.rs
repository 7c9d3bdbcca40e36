//! A request's body. Whatever is read is kept, so that `observe` can send on all of it after any refusal.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::{Instant, timeout, timeout_at};

use super::budget::{Budget, Buffer, SMALL, TINY};
use webhook_auth_proxy_auth::{Reason, Refusal};

/// Long enough for the largest review on a slow link.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);
/// The wait for memory ends this much before the caller's timeout, so that it still hears why.
const ANSWER_MARGIN: Duration = Duration::from_millis(100);

/// In the order of the wire: `taken`, then `overflow`, then `rest`.
#[derive(Default)]
pub(crate) struct RequestBody {
    taken: Bytes,
    overflow: Bytes,
    rest: Option<Incoming>,
    /// The caller hung up or garbled its framing, so there is no request to judge or to forward.
    pub is_cut_short: bool,
}

pub(crate) struct Allowance<'a> {
    pub max_size: usize,
    pub budget: &'a Budget,
    pub waits_for_budget: bool,
    pub is_anonymous: bool,
    pub body_timeout: Duration,
    pub deadline: Instant,
}

pub fn too_large(max_size: usize, size: u64) -> Option<Refusal> {
    let refusal = || {
        Refusal::new(
            Reason::BodyTooLarge,
            format!("at most {max_size} bytes"),
            format!("{size} or more"),
        )
    };
    (size > max_size as u64).then(refusal)
}

impl RequestBody {
    pub(crate) fn arriving(incoming: Incoming) -> Self {
        Self {
            rest: Some(incoming),
            ..Self::default()
        }
    }

    pub(crate) fn whole(bytes: Bytes) -> Self {
        Self {
            taken: bytes,
            ..Self::default()
        }
    }

    pub(crate) async fn read(&mut self, allowance: &Allowance<'_>) -> Result<Bytes, Refusal> {
        if self.has_arrived_whole(allowance.max_size.min(TINY)).await? {
            return Ok(self.overflow.clone());
        }
        let mut buffer = Buffer::default();
        let result = Box::pin(self.fill(&mut buffer, allowance)).await;
        self.taken = Bytes::from_owner(buffer);
        result.map(|()| self.taken.clone())
    }

    /// Most reviews come in the same TLS record as their headers, and need no buffer, copy or timer.
    async fn has_arrived_whole(&mut self, max_size: usize) -> Result<bool, Refusal> {
        let Some(length) = self
            .size_hint()
            .exact()
            .filter(|&length| length <= max_size as u64)
        else {
            return Ok(false);
        };
        if let Poll::Ready(chunk) =
            poll_fn(|cx| Poll::Ready(pin!(self.next_chunk()).poll(cx))).await
        {
            self.overflow = chunk?.unwrap_or_default();
        }
        Ok(self.overflow.len() as u64 == length)
    }

    async fn fill(
        &mut self,
        buffer: &mut Buffer,
        allowance: &Allowance<'_>,
    ) -> Result<(), Refusal> {
        let declared = self.size_hint().exact();
        let mut needed = declared.unwrap_or(0);
        loop {
            too_large(allowance.max_size, needed).map_or(Ok(()), Err)?;
            // A body that did not declare its length moves up a size at a time.
            let next_size = [TINY, SMALL]
                .into_iter()
                .find(|&size| size as u64 >= needed)
                .unwrap_or(usize::MAX);
            let capacity =
                declared.map_or(next_size.min(allowance.max_size), |length| length as usize);
            // What an anonymous caller has sent must stay counted while it waits.
            if !allowance.is_anonymous {
                buffer.give_up_reservation();
            }
            let mut larger = allowance.reserve(capacity).await?;
            larger.push(buffer.as_ref());
            larger.push(&std::mem::take(&mut self.overflow));
            *buffer = larger;

            let until = allowance
                .deadline
                .min(Instant::now() + allowance.body_timeout);
            timeout_at(until, self.read_while_it_fits(buffer))
                .await
                .map_err(|_| {
                    Refusal::new(
                        Reason::BodyTimeout,
                        "the whole body in time",
                        format!("{} bytes", buffer.as_ref().len()),
                    )
                })??;
            if self.overflow.is_empty() {
                return Ok(());
            }
            needed = (buffer.as_ref().len() + self.overflow.len()) as u64;
        }
    }

    async fn read_while_it_fits(&mut self, buffer: &mut Buffer) -> Result<(), Refusal> {
        while let Some(chunk) = self.next_chunk().await? {
            if !buffer.push(&chunk) {
                self.overflow = chunk;
                break;
            }
        }
        Ok(())
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Refusal> {
        let Some(rest) = self.rest.as_mut().filter(|rest| !rest.is_end_stream()) else {
            return Ok(None);
        };
        match rest.frame().await {
            Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
            Some(Err(error)) => {
                self.is_cut_short = true;
                Err(Refusal::new(Reason::MalformedReview, "a whole body", error))
            }
            None => {
                self.rest = None;
                Ok(None)
            }
        }
    }

    /// Looks for something in the body's first `max_size` bytes, and reads no further than it must.
    pub(crate) async fn search_start<T>(
        &mut self,
        max_size: usize,
        find: impl Fn(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let mut start = Vec::new();
        while start.len() < max_size {
            let chunk = self.frame().await?.ok()?.into_data().ok()?;
            start.extend(chunk.iter().take(max_size - start.len()));
            if let Some(found) = find(&start) {
                return Some(found);
            }
        }
        None
    }

    /// Reads the rest and drops it. A caller that is still sending would otherwise see a reset, not the answer.
    pub(crate) fn discard(self) {
        if let Some(mut rest) = self.rest.filter(|rest| !rest.is_end_stream()) {
            tokio::spawn(timeout(DISCARD_TIMEOUT, async move {
                while let Some(Ok(_)) = rest.frame().await {}
            }));
        }
    }
}

impl Allowance<'_> {
    async fn reserve(&self, capacity: usize) -> Result<Buffer, Refusal> {
        let reserved = match self.budget.try_reserve(capacity) {
            Err(_) if self.waits_for_budget => {
                timeout_at(self.deadline - ANSWER_MARGIN, self.budget.reserve(capacity))
                    .await
                    .ok()
                    .and_then(Result::ok)
            }
            result => result.ok(),
        };
        reserved.ok_or_else(|| {
            Refusal::new(
                Reason::Overloaded,
                format!("room for {capacity} bytes"),
                format!("{} in use", self.budget.reserved()),
            )
        })
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let Self {
            taken,
            overflow,
            rest,
            ..
        } = self.get_mut();
        if let Some(held) = [taken, overflow].into_iter().find(|held| !held.is_empty()) {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(held)))));
        }
        let Some(rest) = rest else {
            return Poll::Ready(None);
        };
        // Trailers end the body, and are dropped like any header that is not on the list.
        Pin::new(rest)
            .poll_frame(cx)
            .map(|frame| frame.filter(|frame| !frame.as_ref().is_ok_and(Frame::is_trailers)))
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self
            .rest
            .as_ref()
            .map_or(Some(0), |rest| rest.size_hint().exact());
        let held = (self.taken.len() + self.overflow.len()) as u64;
        rest.map_or_else(SizeHint::default, |rest| SizeHint::with_exact(held + rest))
    }
}
