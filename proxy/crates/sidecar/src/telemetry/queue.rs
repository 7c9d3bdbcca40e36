//! Lines on their way to stderr. Whoever logs never waits for the reader, who may be slow or gone.

use std::{
    io::{self, Write},
    sync::{Condvar, PoisonError},
    time::Duration,
};

use webhook_auth_proxy_auth::lock::Lock;

/// About a thousand lines. As much again can be in the writer's hands.
const CAPACITY: usize = 256 << 10;

pub(super) struct Queue {
    state: Lock<State>,
    filled: Condvar,
    emptied: Condvar,
}

struct State {
    lines: Vec<u8>,
    is_writing: bool,
    dropped: u64,
}

impl Queue {
    pub(super) const fn new() -> Self {
        Self {
            state: Lock::new(State {
                lines: Vec::new(),
                is_writing: false,
                dropped: 0,
            }),
            filled: Condvar::new(),
            emptied: Condvar::new(),
        }
    }

    pub(super) fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }

    /// The whole life of the writer's thread.
    pub(super) fn write_to(&self, mut output: impl Write) {
        let mut batch = Vec::new();
        loop {
            let waiting = self
                .filled
                .wait_while(self.state.lock(), |state| state.lines.is_empty());
            let mut state = waiting.unwrap_or_else(PoisonError::into_inner);
            std::mem::swap(&mut state.lines, &mut batch);
            state.is_writing = true;
            drop(state);

            // One line a call, which a pipe keeps whole even if the process exits meanwhile.
            let lines = batch.split_inclusive(|&byte| byte == b'\n');
            let failed = lines.filter(|line| output.write_all(line).is_err()).count();
            batch.clear();

            let mut state = self.state.lock();
            state.dropped += failed as u64;
            state.is_writing = false;
            self.emptied.notify_all();
        }
    }

    /// Waits until every line is written, but no longer than `limit`.
    pub(super) fn wait_until_empty(&self, limit: Duration) {
        let is_busy = |state: &mut State| state.is_writing || !state.lines.is_empty();
        drop(
            self.emptied
                .wait_timeout_while(self.state.lock(), limit, is_busy),
        );
    }
}

/// The formatter hands over each line in one call, so a line is kept or dropped as a whole.
impl Write for &Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut state = self.state.lock();
        if state.lines.len() < CAPACITY {
            state.lines.extend_from_slice(line);
            self.filled.notify_one();
        } else {
            state.dropped += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
