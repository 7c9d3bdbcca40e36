//! The request headers that are never simply the caller's to pass on.

/// Also with underscores, which CGI-style servers read as dashes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReservedHeader {
    /// About one hop, which the proxy frames afresh.
    Transfer,
    /// It could make the webhook read other bytes than the ones that were checked.
    Encoding,
    /// The proxy's own word on who is calling.
    Identity,
    /// The aggregator's word on who is calling.
    RemoteUser,
    /// The aggregator adds it, and a direct call has none.
    Relaying,
}

impl ReservedHeader {
    /// `name` is in lower case.
    pub fn of(name: &str) -> Option<Self> {
        // Such a server would take it for the label that was checked.
        if name == "content_type" {
            return Some(Self::Encoding);
        }
        if name.contains('_') {
            return Self::of(&name.replace('_', "-"));
        }
        Some(match name {
            "connection"
            | "content-length"
            | "expect"
            | "keep-alive"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade" => Self::Transfer,
            "content-encoding" => Self::Encoding,
            _ if name.starts_with("x-webhook-auth-") => Self::Identity,
            _ if name.starts_with("x-remote-") => Self::RemoteUser,
            _ if name.starts_with("x-forwarded-") || name == "audit-id" => Self::Relaying,
            _ => return None,
        })
    }
}
