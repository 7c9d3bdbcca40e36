//! The pieces in which a body is held. A caller's own pieces may be tiny, and each would pin a read buffer.

use std::io;

use bytes::{Buf, Bytes};
use memmap2::MmapMut;
use webhook_auth_proxy_auth::lock::Lock;

/// Scanning one takes a fraction of a millisecond, so other calls get their turn in between.
const BLOCK_SIZE: usize = 256 << 10;

/// Fresh pages cost more than the copy into them. Each block here was within a budget a moment ago.
static POOL: Lock<Vec<MmapMut>> = Lock::new(Vec::new());

pub(super) enum Block {
    /// A body's last bytes, or all of a small one.
    Heap(Vec<u8>),
    /// The allocator would keep freed megabytes for good. A mapping goes back to the kernel.
    Pooled { map: Option<MmapMut>, len: usize },
}

/// Gives half of the unused blocks back to the kernel.
pub(crate) fn shrink_pool() {
    let _unmapped_after_the_lock = {
        let mut pool = POOL.lock();
        let kept = pool.len() / 2;
        pool.split_off(kept)
    };
}

impl Block {
    /// The next block of a body that has `room` bytes left.
    pub(super) fn new(room: usize) -> io::Result<Self> {
        if room < BLOCK_SIZE {
            return Ok(Self::Heap(Vec::with_capacity(room)));
        }
        let pooled = POOL.lock().pop();
        let map = pooled.map_or_else(|| MmapMut::map_anon(BLOCK_SIZE), Ok)?;
        Ok(Self::Pooled {
            map: Some(map),
            len: 0,
        })
    }

    /// Moves as much of `bytes` as fits.
    pub(super) fn take_from(&mut self, bytes: &mut Bytes) {
        match self {
            Self::Heap(heap) => {
                let count = bytes.len().min(heap.capacity() - heap.len());
                heap.extend_from_slice(&bytes[..count]);
                bytes.advance(count);
            }
            Self::Pooled { map, len } => {
                let free = &mut map.as_deref_mut().unwrap_or_default()[*len..];
                let count = bytes.len().min(free.len());
                bytes.copy_to_slice(&mut free[..count]);
                *len += count;
            }
        }
    }
}

impl AsRef<[u8]> for Block {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Heap(heap) => heap,
            Self::Pooled { map, len } => &map.as_deref().unwrap_or_default()[..*len],
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Self::Pooled { map, .. } = self {
            POOL.lock().extend(map.take());
        }
    }
}
