//! What keeps the scanner's memory constant.

/// Go's limit.
pub(super) const MAX_DEPTH: usize = 10_000;
/// For a key or a compared value. No name in Kubernetes comes near it.
pub(super) const MAX_TEXT: usize = 4 << 10;
/// In one object that is read. No Kubernetes type comes near it.
pub(super) const MAX_UNKNOWN_KEYS: usize = 1024;
