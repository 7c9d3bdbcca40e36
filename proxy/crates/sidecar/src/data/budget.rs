//! Memory for bodies.
//!
//! A body reserves its whole size at once, so two can never wait for each other. One that did not declare its size
//! grows in a lane for which nobody waits. When that lane is full, it reserves the most that it could come to.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Up to here a body needs no reservation: the connection limit bounds these.
pub(crate) const TINY: usize = 16 << 10;
/// Up to here a body has a lane of its own, and never waits behind a large one.
pub(crate) const SMALL: usize = 256 << 10;
const SMALL_LANE: usize = 8 << 20;
const GROWING_LANE: usize = 16 << 20;

pub(crate) struct Budget {
    small: Arc<Semaphore>,
    growing: Arc<Semaphore>,
    large: Arc<Semaphore>,
    size: usize,
}

/// A share of a budget, until it is dropped.
#[derive(Default)]
pub(crate) struct Reservation {
    permit: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        if let Some(permit) = &mut self.permit {
            drop(permit.split(permit.num_permits().saturating_sub(bytes)));
        }
    }
}

impl Budget {
    pub(crate) fn new(size: usize) -> Self {
        Self {
            small: Arc::new(Semaphore::new(SMALL_LANE)),
            growing: Arc::new(Semaphore::new(GROWING_LANE)),
            large: Arc::new(Semaphore::new(size)),
            size,
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn reserved(&self) -> usize {
        let free = [&self.small, &self.growing, &self.large].map(|lane| lane.available_permits());
        SMALL_LANE + GROWING_LANE + self.size - free.iter().sum::<usize>()
    }

    /// Waits its turn, first come first served. `bytes` is at most the budget's size.
    pub(crate) async fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let Some(lane) = self.lane(bytes) else {
            return Some(Reservation::default());
        };
        let permit = lane.acquire_many_owned(bytes as u32).await.ok()?;
        Some(Reservation {
            permit: Some(permit),
        })
    }

    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let Some(lane) = self.lane(bytes) else {
            return Some(Reservation::default());
        };
        let permit = lane.try_acquire_many_owned(bytes as u32).ok()?;
        Some(Reservation {
            permit: Some(permit),
        })
    }

    /// Makes `reservation` one of `bytes` in the growing lane, if there is room now.
    pub(crate) fn try_grow(&self, reservation: &mut Reservation, bytes: usize) -> bool {
        let own = reservation.permit.as_mut();
        let own = own.filter(|own| Arc::ptr_eq(own.semaphore(), &self.growing));
        let missing = bytes - own.as_ref().map_or(0, |own| own.num_permits());
        let Ok(more) = Arc::clone(&self.growing).try_acquire_many_owned(missing as u32) else {
            return false;
        };
        match own {
            Some(own) => own.merge(more),
            None => reservation.permit = Some(more),
        }
        true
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
