use std::time::Duration;

use super::Checker;
use crate::{
    Limits, file,
    scalar::{Size, Span},
};

const MEBIBYTE: usize = 1 << 20;
/// The smallest read buffer that hyper accepts.
const MIN_HEADER_SIZE: usize = 8 << 10;

impl Checker<'_> {
    pub(super) fn limits(&mut self, file: file::Limits) -> Limits {
        let size = |size: Option<Size>, default| size.map_or(default, |size| size.0);
        // The largest legal review is near 27 MiB, because Go escapes `<`, `>` and `&` to six bytes each.
        let max_body_size = size(file.max_body_size, 32 * MEBIBYTE);
        let limits = Limits {
            max_body_size,
            max_buffered_size: size(file.max_buffered_size, max_body_size.max(64 * MEBIBYTE)),
            max_conversion_size: size(file.max_conversion_size, 64 * MEBIBYTE),
            max_header_size: size(file.max_header_size, 64 << 10),
            max_connections: file.max_connections.unwrap_or(1024) as usize,
            handshake_timeout: self.positive("limits.handshakeTimeout", file.handshake_timeout, 10),
            body_timeout: self.positive("limits.bodyTimeout", file.body_timeout, 10),
            max_key_age: self.positive("limits.maxKeyAge", file.max_key_age, 24 * 3600),
            key_refresh_interval: self.positive(
                "limits.keyRefreshInterval",
                file.key_refresh_interval,
                60,
            ),
        };
        if limits.max_buffered_size < limits.max_body_size {
            self.error(
                "limits.maxBufferedSize",
                "it must hold one whole review. Raise it, or lower maxBodySize",
            );
        }
        if limits.max_header_size < MIN_HEADER_SIZE {
            self.error(
                "limits.maxHeaderSize",
                "a token needs room. Write 8Ki or more",
            );
        }
        if limits.max_connections == 0 {
            self.error(
                "limits.maxConnections",
                "0 would refuse every call. Write 1 or more",
            );
        }
        limits
    }

    /// The delay and the timeout.
    pub(super) fn shutdown(&mut self, file: file::Shutdown) -> (Duration, Duration) {
        let timeout = self.positive("shutdown.timeout", file.timeout, 30);
        let delay = file
            .delay
            .map_or(Duration::from_secs(5).min(timeout / 2), |span| span.0);
        if delay >= timeout {
            self.error(
                "shutdown.delay",
                "the delay is part of shutdown.timeout, and calls need the rest to finish. Lower it, or raise the timeout",
            );
        }
        (delay, timeout)
    }

    fn positive(&mut self, key: &str, span: Option<Span>, default_seconds: u64) -> Duration {
        let duration = span.map_or(Duration::from_secs(default_seconds), |span| span.0);
        if duration.is_zero() {
            self.error(
                key,
                format!(
                    "it must be longer than 0. Remove the key for the default, {default_seconds}s"
                ),
            );
        }
        duration
    }
}
