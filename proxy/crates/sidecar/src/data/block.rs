//! The pieces in which a body is held. A caller's own pieces may be tiny, and each would pin a read buffer.

use std::io;

use bytes::{Buf, Bytes};
use memmap2::MmapMut;

/// Scanning one takes a fraction of a millisecond, so other calls get their turn in between.
const BLOCK_SIZE: usize = 256 << 10;

pub(super) struct Block {
    storage: Storage,
    len: usize,
}

enum Storage {
    Heap(Box<[u8]>),
    /// The allocator would keep freed megabytes. A mapping goes back to the kernel at once.
    Mapped(MmapMut),
}

impl Block {
    /// The next block of a body that has `room` bytes left.
    pub(super) fn new(room: usize) -> io::Result<Self> {
        let storage = if room < BLOCK_SIZE {
            Storage::Heap(vec![0; room].into())
        } else {
            Storage::Mapped(MmapMut::map_anon(BLOCK_SIZE)?)
        };
        Ok(Self { storage, len: 0 })
    }

    /// Moves as much of `bytes` as fits.
    pub(super) fn take_from(&mut self, bytes: &mut Bytes) {
        let free = match &mut self.storage {
            Storage::Heap(heap) => &mut heap[self.len..],
            Storage::Mapped(map) => &mut map[self.len..],
        };
        let count = free.len().min(bytes.len());
        bytes.copy_to_slice(&mut free[..count]);
        self.len += count;
    }
}

impl AsRef<[u8]> for Block {
    fn as_ref(&self) -> &[u8] {
        match &self.storage {
            Storage::Heap(heap) => &heap[..self.len],
            Storage::Mapped(map) => &map[..self.len],
        }
    }
}
