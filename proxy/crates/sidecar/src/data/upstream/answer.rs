//! The webhook's answer, without what is only about the hop from it.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, Method, Response,
    header::{CONNECTION, CONTENT_LENGTH, TRAILER, TRANSFER_ENCODING, UPGRADE},
};
use hyper::body::{Body, Incoming};

use super::{
    connection::{Connection, without_waking},
    error::Failure,
    pool::{Owner, Pool},
};

static KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");

pub(super) fn new(
    answer: Response<Incoming>,
    method: &Method,
    connection: Box<Connection>,
    pool: &Arc<Pool>,
    owner: Owner,
) -> Response<AnswerBody> {
    let (mut head, incoming) = answer.into_parts();
    let keep_alive = remove_hop_headers(&mut head.headers, method);
    // Some servers send a body after all, and later.
    let is_reusable = method != Method::HEAD;
    let mut answer = Response::new(AnswerBody {
        has_ended: incoming.is_end_stream(),
        incoming,
        ahead: VecDeque::new(),
        connection: Some(connection),
        reuse: is_reusable.then(|| (Arc::clone(pool), owner, keep_alive)),
    });
    *answer.status_mut() = head.status;
    *answer.headers_mut() = head.headers;
    answer
}

/// Gives the time for which the webhook says that it keeps an idle connection.
fn remove_hop_headers(headers: &mut HeaderMap, method: &Method) -> Option<Duration> {
    if method != Method::HEAD {
        headers.remove(CONTENT_LENGTH);
    }
    let is_hop = |name| {
        matches!(name, &CONNECTION | &TRANSFER_ENCODING | &TRAILER | &UPGRADE) || name == KEEP_ALIVE
    };
    if !headers.keys().any(is_hop) {
        return None;
    }
    let options = |name| -> Vec<String> {
        let lists = headers.get_all(name).iter().flat_map(|list| list.to_str());
        lists
            .flat_map(|list| list.split(','))
            .map(|option| option.trim().to_owned())
            .collect()
    };
    let seconds = options(&KEEP_ALIVE)
        .iter()
        .find_map(|option| option.strip_prefix("timeout=")?.parse().ok());
    let mut names = options(&CONNECTION);
    names.extend(
        headers
            .keys()
            .filter(|name| is_hop(name))
            .map(ToString::to_string),
    );
    for name in names {
        headers.remove(name);
    }
    seconds.map(Duration::from_secs)
}

/// Reading it also writes what is left of the request. Once it has ended, its connection goes back to the pool.
pub(crate) struct AnswerBody {
    incoming: Incoming,
    /// Read before anyone asked for it.
    ahead: VecDeque<Bytes>,
    has_ended: bool,
    connection: Option<Box<Connection>>,
    reuse: Option<(Arc<Pool>, Owner, Option<Duration>)>,
}

impl AnswerBody {
    /// What is left of it, if that is known.
    pub(crate) fn length(&self) -> Option<u64> {
        let unread = if self.has_ended {
            0
        } else {
            self.incoming.size_hint().exact()?
        };
        Some(self.size_ahead() as u64 + unread)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// All of it, if it came with its head.
    pub(crate) fn take_whole(&mut self) -> Result<Option<Bytes>, Failure> {
        if self.ahead.is_empty()
            && let Poll::Ready(piece) = self.poll_delivered()
        {
            self.ahead.extend(piece?);
        }
        let is_whole = self.has_ended && self.ahead.len() <= 1;
        Ok(is_whole.then(|| self.ahead.pop_front().unwrap_or_default()))
    }

    /// Ready once it has ended, or `size` bytes of it are held.
    pub(crate) fn poll_ahead(
        &mut self,
        cx: &mut Context<'_>,
        size: usize,
    ) -> Poll<Result<(), Failure>> {
        while !self.has_ended && self.size_ahead() < size {
            let piece = ready!(self.poll_incoming(cx))?;
            self.ahead.extend(piece);
        }
        Poll::Ready(Ok(()))
    }

    /// `None` at its end.
    pub(crate) fn poll_piece(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, Failure>> {
        match self.ahead.pop_front() {
            Some(piece) => Poll::Ready(Ok(Some(piece))),
            None => self.poll_incoming(cx),
        }
    }

    /// Closes the connection, so that the webhook gets no more of the request.
    pub(crate) fn hang_up(&mut self) {
        self.connection = None;
    }

    fn size_ahead(&self) -> usize {
        self.ahead.iter().map(Bytes::len).sum()
    }

    fn poll_incoming(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Failure>> {
        let delivered = self.poll_delivered();
        if delivered.is_pending()
            && let Some(connection) = &mut self.connection
        {
            connection.drive(cx);
            return self.poll_delivered();
        }
        delivered
    }

    fn poll_delivered(&mut self) -> Poll<Result<Option<Bytes>, Failure>> {
        if self.has_ended {
            return Poll::Ready(Ok(None));
        }
        let frame = ready!(without_waking(
            |cx| Pin::new(&mut self.incoming).poll_frame(cx)
        ));
        // Trailers end it too, and are dropped.
        let piece = frame.transpose()?.and_then(|frame| frame.into_data().ok());
        self.has_ended = piece.is_none() || self.incoming.is_end_stream();
        Poll::Ready(Ok(piece))
    }
}

impl Drop for AnswerBody {
    fn drop(&mut self) {
        if let (Some(mut connection), Some((pool, owner, keep_alive))) =
            (self.connection.take(), self.reuse.take())
            && self.has_ended
            && connection.is_between_calls()
        {
            pool.keep(owner, connection, keep_alive);
        }
    }
}
