//! The open objects and arrays, at a bit each.

use super::ScanError;
use crate::limits::MAX_DEPTH;
const WORD: usize = u64::BITS as usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Array,
    Object,
}

#[derive(Default)]
pub(super) struct Nesting {
    depth: usize,
    /// The lowest bit is the innermost container, and is set for an object.
    inner: u64,
    /// Full words, outermost first. Only a document of over 64 levels allocates.
    outer: Vec<u64>,
}

/// The fast lane's view of a document that is less than a word deep.
#[derive(Clone, Copy)]
pub(super) struct ShallowNesting {
    inner: u64,
    depth: usize,
    /// It closes no container at this depth.
    floor: usize,
}

impl ShallowNesting {
    #[inline(always)]
    pub(super) fn is_in_object(self) -> bool {
        self.inner & 1 == 1
    }

    #[inline(always)]
    pub(super) fn push_object(&mut self) -> Option<()> {
        self.push_array()?;
        self.inner |= 1;
        Some(())
    }

    #[inline(always)]
    pub(super) fn push_array(&mut self) -> Option<()> {
        (self.depth < WORD - 1).then(|| {
            self.inner <<= 1;
            self.depth += 1;
        })
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<()> {
        (self.depth > self.floor).then(|| {
            self.inner >>= 1;
            self.depth -= 1;
        })
    }
}

impl Nesting {
    /// Lends the containers from `floor` inwards, if there are any and they are all in one word.
    #[inline(always)]
    pub(super) fn with_shallow<T>(
        &mut self,
        floor: usize,
        work: impl FnOnce(&mut ShallowNesting) -> T,
    ) -> Option<T> {
        if !(floor..WORD).contains(&self.depth) {
            return None;
        }
        let mut shallow = ShallowNesting {
            inner: self.inner,
            depth: self.depth,
            floor,
        };
        let result = work(&mut shallow);
        (self.inner, self.depth) = (shallow.inner, shallow.depth);
        Some(result)
    }

    pub(super) fn depth(&self) -> usize {
        self.depth
    }

    #[inline(always)]
    pub(super) fn innermost(&self) -> Option<Container> {
        if self.inner & 1 == 1 {
            Some(Container::Object)
        } else {
            (self.depth > 0).then_some(Container::Array)
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, container: Container) -> Result<(), ScanError> {
        if self.depth >= WORD {
            if self.depth == MAX_DEPTH {
                return Err(ScanError::TooDeep);
            }
            if self.depth.is_multiple_of(WORD) {
                self.outer.push(self.inner);
            }
        }
        self.inner = self.inner << 1 | u64::from(container == Container::Object);
        self.depth += 1;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) {
        self.depth -= 1;
        self.inner >>= 1;
        if self.depth.is_multiple_of(WORD) {
            self.inner = self.outer.pop().unwrap_or_default();
        }
    }
}
