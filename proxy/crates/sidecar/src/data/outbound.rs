//! The body that the webhook gets: what a proof lets through, and nothing else.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use super::{budget::Reservation, flow::Flow};

/// A clone of a held body starts afresh where the original stands. The clones of a flow share its bytes.
#[derive(Clone)]
pub(crate) enum Outbound {
    Held { review: Arc<Held>, next: usize },
    Flowing(Flow),
}

/// A review that has passed, with its share of the budget.
pub(crate) struct Held {
    pieces: Vec<Bytes>,
    _reservation: Reservation,
}

/// Makes hyper close the connection, so that half a request does not look whole. The [`Flow`] knows the cause.
#[derive(Debug, thiserror::Error)]
#[error("the request was stopped")]
pub(crate) struct Aborted;

impl Outbound {
    pub(super) fn held(pieces: Vec<Bytes>, reservation: Reservation) -> Self {
        let review = Arc::new(Held {
            pieces,
            _reservation: reservation,
        });
        Self::Held { review, next: 0 }
    }
}

impl Body for Outbound {
    type Data = Bytes;
    type Error = Aborted;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Aborted>>> {
        let piece = match self.get_mut() {
            Self::Held { review, next } => {
                let piece = review.pieces.get(*next).cloned();
                *next += usize::from(piece.is_some());
                Poll::Ready(Ok(piece))
            }
            Self::Flowing(flow) => flow.poll_piece(cx).map_err(|_| Aborted),
        };
        piece.map(|piece| Some(piece.transpose()?.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        let length = match self {
            Self::Held { review, next } => Some(
                review.pieces[*next..]
                    .iter()
                    .map(|piece| piece.len() as u64)
                    .sum(),
            ),
            Self::Flowing(flow) => flow.length(),
        };
        length.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}
