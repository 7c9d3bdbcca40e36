//! The document at `/status`. `doctor` reads it with the same types.

use std::{collections::BTreeMap, fmt, net::IpAddr, time::SystemTime};

use serde::{Deserialize, Serialize};

/// Any pod can read it, so it holds no secret and no allow-list.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: String,
    pub mode: String,
    pub started_at: Time,
    pub ready: bool,
    pub not_ready_because: Vec<String>,
    pub certificate: Option<Certificate>,
    pub keys: Vec<Keys>,
    /// Present when `aggregator` is configured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aggregator: Option<Aggregator>,
    /// By component: why its files, as they are now, are not in force.
    pub reload_errors: BTreeMap<String, String>,
    pub restart_required: Vec<String>,
    pub bypass: Bypass,
    /// The last one, `none`, is for paths without a route.
    pub routes: Vec<Route>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Certificate {
    pub not_after: Time,
    /// Base64 DER, leaf first.
    pub chain: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Keys {
    /// `cluster`, or a configured issuer.
    pub source: String,
    pub issuers: Vec<String>,
    /// 0 once they are older than `limits.maxKeyAge`.
    pub usable: usize,
    pub age_seconds: Option<u64>,
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Aggregator {
    pub group: String,
    /// Whether the front-proxy CA is loaded. If not, `reloadErrors.front_proxy` says why.
    pub has_ca: bool,
    /// When an API server's discovery request last came with a certificate that counts.
    pub last_verified: Option<Time>,
    /// Why the latest discovery request with a certificate did not count.
    pub refusal: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub route: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub accepted: u64,
    pub last_accepted: Option<Time>,
    /// When it last saw a caller that `enforce` refused, or would have.
    pub last_would_refuse: Option<Time>,
    pub would_refuse: Vec<Refused>,
}

/// One reason, with its latest caller.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refused {
    pub reason: String,
    pub count: u64,
    pub last_seen: Time,
    pub peer: IpAddr,
    pub subject: Option<String>,
    pub path: String,
}

/// Written as RFC 3339.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Time(pub SystemTime);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds(self.0).fmt(f)
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.to_string()
    }
}

impl TryFrom<String> for Time {
    type Error = humantime::TimestampError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_rfc3339(&text).map(Self)
    }
}

/// Whether the webhook can be reached around the proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bypass {
    /// The webhook listens on loopback or a Unix socket only.
    Closed,
    /// It listens beyond loopback, and relies on a control that the proxy cannot see.
    Guarded,
    Open,
    /// It is not listening now, or the table cannot be read.
    Unknown,
}

impl Bypass {
    pub const ALL: [(Self, &str); 4] = [
        (Self::Closed, "closed"),
        (Self::Guarded, "guarded"),
        (Self::Open, "open"),
        (Self::Unknown, "unknown"),
    ];
}
