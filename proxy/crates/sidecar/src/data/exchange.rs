//! What every step of one call has at hand.

use tokio::time::Instant;
use webhook_auth_proxy_auth::PeerCertificate;
use webhook_auth_proxy_config::Mode;

use super::process::Snapshot;
use super::slots::ConnectionSlot;

/// The other end of a connection.
pub(crate) struct Peer<'a> {
    pub slot: &'a ConnectionSlot,
    pub certificate: PeerCertificate,
}

pub(crate) struct Exchange<'a> {
    pub snapshot: &'a Snapshot,
    pub peer: &'a Peer<'a>,
    /// When the caller stops waiting.
    pub deadline: Instant,
}

impl Exchange<'_> {
    pub(crate) fn is_enforcing(&self) -> bool {
        self.snapshot.config.mode == Mode::Enforce
    }
}
