//! The log: its format, its level, and limits on the lines that callers can provoke.

use std::{
    io,
    panic::PanicHookInfo,
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

use tracing::Level;
use tracing_subscriber::{Registry, filter::Targets, fmt, prelude::*, reload};
use webhook_auth_proxy_config::{LogFormat, LogLevel};

use webhook_auth_proxy_auth::lock::Lock;

use super::queue::Queue;

/// How long the exit waits for a reader of stderr who has stopped reading.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static QUEUE: Queue = Queue::new();
static FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

/// Waits for the last lines when it is dropped.
#[must_use]
pub struct FlushOnDrop(());

impl Drop for FlushOnDrop {
    fn drop(&mut self) {
        QUEUE.wait_until_empty(FLUSH_TIMEOUT);
    }
}

/// Starts the thread that writes to stderr.
pub fn init(format: LogFormat, level: LogLevel) -> io::Result<FlushOnDrop> {
    let (filter, handle) = reload::Layer::new(only_ours(level));
    let lines = fmt::layer()
        .with_writer(|| &QUEUE)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    if Registry::default()
        .with(filter)
        .with(lines)
        .try_init()
        .is_ok()
    {
        let _ = FILTER.set(handle);
        thread::Builder::new()
            .name("log".into())
            .spawn(|| QUEUE.write_to(io::stderr()))?;
        std::panic::set_hook(Box::new(log_panic));
    }
    Ok(FlushOnDrop(()))
}

pub(crate) fn dropped_lines() -> u64 {
    QUEUE.dropped()
}

/// Only the place: a library's message may quote a token, and a caller may be able to repeat it at will.
fn log_panic(panic: &PanicHookInfo<'_>) {
    static THROTTLE: Throttle = Throttle::new();
    if let Permit::Emit { suppressed } = THROTTLE.allow(Instant::now()) {
        tracing::error!(
            at = panic.location().map(ToString::to_string),
            suppressed,
            "a panic; please report it"
        );
    }
}

pub fn set_level(level: LogLevel) {
    if let Some(filter) = FILTER.get() {
        let _ = filter.reload(only_ours(level));
    }
}

/// Libraries stay silent at every level: nothing says that they keep headers and bodies out of their lines.
fn only_ours(level: LogLevel) -> Targets {
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Trace => Level::TRACE,
    };
    Targets::new().with_target("webhook_auth_proxy", level)
}

/// Bounds one kind of line that callers can provoke, so that they can neither fill the log nor drown other kinds.
pub(crate) struct Throttle(Lock<Window>);

#[derive(Debug, PartialEq)]
pub(crate) enum Permit {
    /// With the number of lines left out since the last one, if any were.
    Emit {
        suppressed: Option<u64>,
    },
    Drop,
}

struct Window {
    start: Option<Instant>,
    written: u32,
    suppressed: u64,
}

impl Throttle {
    const LINES: u32 = 10;
    const PERIOD: Duration = Duration::from_secs(10);

    pub(crate) const fn new() -> Self {
        Self(Lock::new(Window {
            start: None,
            written: 0,
            suppressed: 0,
        }))
    }

    pub(crate) fn allow(&self, now: Instant) -> Permit {
        let mut window = self.0.lock();
        if window
            .start
            .is_none_or(|start| now.duration_since(start) >= Self::PERIOD)
        {
            (window.start, window.written) = (Some(now), 0);
        }
        if window.written == Self::LINES {
            window.suppressed += 1;
            return Permit::Drop;
        }
        window.written += 1;
        let count = std::mem::take(&mut window.suppressed);
        Permit::Emit {
            suppressed: (count > 0).then_some(count),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_period_reports_what_was_left_out() {
        let (throttle, start) = (Throttle::new(), Instant::now());
        assert_eq!(
            (0..25)
                .filter(|_| throttle.allow(start) != Permit::Drop)
                .count(),
            10
        );
        assert_eq!(
            throttle.allow(start + Throttle::PERIOD),
            Permit::Emit {
                suppressed: Some(15)
            }
        );
        assert_eq!(
            throttle.allow(start + Throttle::PERIOD),
            Permit::Emit { suppressed: None }
        );
    }
}
