//! Memory for bodies. A body reserves its whole size at once, so two can never wait for each other.

use std::{io, sync::Arc};

use memmap2::MmapMut;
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

    /// Waits its turn, first come first served. `capacity` is at most the budget's size.
    pub(crate) async fn reserve(&self, capacity: usize) -> io::Result<Buffer> {
        let Some(lane) = self.lane(capacity) else {
            return Buffer::new(capacity, None);
        };
        let permit = lane
            .acquire_many_owned(capacity as u32)
            .await
            .map_err(io::Error::other)?;
        Buffer::new(capacity, Some(permit))
    }

    pub(crate) fn try_reserve(&self, capacity: usize) -> io::Result<Buffer> {
        let permit = self
            .lane(capacity)
            .map(|lane| lane.try_acquire_many_owned(capacity as u32));
        Buffer::new(capacity, permit.transpose().map_err(io::Error::other)?)
    }

    fn lane(&self, capacity: usize) -> Option<Arc<Semaphore>> {
        (capacity > TINY).then(|| {
            Arc::clone(if capacity > SMALL {
                &self.large
            } else {
                &self.small
            })
        })
    }
}

/// Bytes that hold their share of the budget until they are dropped.
#[derive(Default)]
pub(crate) struct Buffer {
    storage: Storage,
    capacity: usize,
    permit: Option<OwnedSemaphorePermit>,
}

enum Storage {
    Heap(Vec<u8>),
    /// The allocator would keep freed megabytes. A mapping goes back to the kernel at once.
    Mapped {
        map: MmapMut,
        len: usize,
    },
}

impl Default for Storage {
    fn default() -> Self {
        Self::Heap(Vec::new())
    }
}

impl Buffer {
    fn new(capacity: usize, permit: Option<OwnedSemaphorePermit>) -> io::Result<Self> {
        let storage = if capacity > SMALL {
            Storage::Mapped {
                map: MmapMut::map_anon(capacity)?,
                len: 0,
            }
        } else {
            Storage::Heap(Vec::with_capacity(capacity))
        };
        Ok(Self {
            storage,
            capacity,
            permit,
        })
    }

    /// Returns false, and adds nothing, if the bytes do not fit.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> bool {
        if self.as_ref().len() + bytes.len() > self.capacity {
            return false;
        }
        match &mut self.storage {
            Storage::Heap(heap) => heap.extend_from_slice(bytes),
            Storage::Mapped { map, len } => {
                map[*len..][..bytes.len()].copy_from_slice(bytes);
                *len += bytes.len();
            }
        }
        true
    }

    /// Before waiting for a larger buffer, so that the wait holds up nobody in the small lane.
    pub(crate) fn give_up_reservation(&mut self) {
        self.permit = None;
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        match &self.storage {
            Storage::Heap(heap) => heap,
            Storage::Mapped { map, len } => &map[..*len],
        }
    }
}
