//! Memory for bodies. A body reserves its whole size at once, so two can never wait for each other.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Up to here a body needs no reservation: the connection limit bounds these.
pub(crate) const TINY: usize = 16 << 10;
/// Up to here a body has a lane of its own, and never waits behind a large one.
pub(crate) const SMALL: usize = 256 << 10;
const SMALL_LANE: usize = 8 << 20;

pub(crate) struct Budget {
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
    size: usize,
}

/// A share of a budget, until it is dropped.
#[derive(Default)]
pub(crate) struct Reservation {
    _permit: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub(crate) fn new(size: usize) -> Self {
        Self {
            small: Arc::new(Semaphore::new(SMALL_LANE)),
            large: Arc::new(Semaphore::new(size)),
            size,
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn reserved(&self) -> usize {
        SMALL_LANE - self.small.available_permits() + self.size - self.large.available_permits()
    }

    /// Waits its turn, first come first served. `bytes` is at most the budget's size.
    pub(crate) async fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let Some(lane) = self.lane(bytes) else {
            return Some(Reservation::default());
        };
        let permit = lane.acquire_many_owned(bytes as u32).await.ok()?;
        Some(Reservation {
            _permit: Some(permit),
        })
    }

    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let Some(lane) = self.lane(bytes) else {
            return Some(Reservation::default());
        };
        let permit = lane.try_acquire_many_owned(bytes as u32).ok()?;
        Some(Reservation {
            _permit: Some(permit),
        })
    }

    fn lane(&self, bytes: usize) -> Option<Arc<Semaphore>> {
        if bytes <= TINY {
            None
        } else if bytes <= SMALL {
            Some(Arc::clone(&self.small))
        } else {
            Some(Arc::clone(&self.large))
        }
    }
}
