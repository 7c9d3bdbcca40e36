//! The checked configuration: defaults are filled in, and combinations that make no sense cannot be expressed.

use std::{collections::BTreeMap, fmt, net::IpAddr, path::PathBuf, time::Duration};

use http::HeaderName;
use url::Url;

use crate::{
    Aggregator, Audience, Listen, decode_path,
    path::{bare_segments, without_final_slash},
    scalar::keyword,
};

keyword!(pub Mode { Enforce = "enforce", Observe = "observe" });
keyword!(pub Binding { Validating = "validating", Mutating = "mutating" });
keyword!(pub RouteType { Admission = "admission", Conversion = "conversion", Probe = "probe" });
keyword!(pub OnRefusal { Error = "error", Deny = "deny" });
keyword!(pub TlsVersion { V1_2 = "1.2", V1_3 = "1.3" });
keyword!(pub Guard { Redirect = "redirect", NetworkPolicy = "network-policy" });
keyword!(pub LogFormat { Text = "text", Json = "json" });
keyword!(pub LogLevel { Error = "error", Warn = "warn", Info = "info", Debug = "debug", Trace = "trace" });

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Config {
    pub mode: Mode,
    pub listen: Vec<Listen>,
    pub tls: Tls,
    pub upstream: Upstream,
    pub origins: Vec<Audience>,
    pub routes: Vec<Route>,
    /// Positions in `routes`, by path without its final slash. A webhook may have thousands.
    pub(crate) routes_by_path: BTreeMap<String, Vec<usize>>,
    pub issuers: Vec<Issuer>,
    pub client_certificates: Option<ClientCertificates>,
    /// One entry for each issuer that has `trustedSubjects`.
    pub trusted_subjects: Vec<TrustedSubjects>,
    pub aggregator: Option<Aggregator>,
    /// The built-in headers and the user's.
    pub forward_headers: Vec<HeaderName>,
    /// The built-in kinds and the user's.
    pub subresource_kinds: Vec<SubresourceKind>,
    pub service_account_dir: PathBuf,
    pub admin_listen: Vec<Listen>,
    pub limits: Limits,
    pub shutdown_delay: Duration,
    pub shutdown_timeout: Duration,
    pub log_format: LogFormat,
    pub log_level: LogLevel,
    /// Settings that are legal but probably not what was meant.
    pub warnings: Vec<String>,
}

impl Config {
    /// The route for a decoded path: exact paths first, then the longest prefix.
    ///
    /// A probe may share its path with another route; `is_read` (GET or HEAD) then decides between them.
    pub fn route_for(&self, path: &str, is_read: bool) -> Option<(usize, &Route)> {
        let whole = without_final_slash(path);
        let parents = whole.match_indices('/').map(|(end, _)| &whole[..end]);
        let candidates = parents
            .chain([whole])
            .filter_map(|key| self.routes_by_path.get(key));
        let matching = candidates
            .flatten()
            .filter_map(|&index| Some((index, self.routes.get(index)?)))
            .filter(|(_, route)| route.matches(path));
        matching.max_by_key(|(_, route)| {
            (
                is_read == (route.kind == RouteType::Probe),
                route.closeness(),
            )
        })
    }

    /// The route for a POST to a path as it is on the wire, with or without the aggregator's prefix.
    pub fn route_for_review(&self, raw_path: &str) -> Option<&Route> {
        let aggregated = self
            .aggregator
            .as_ref()
            .and_then(|aggregator| aggregator.strip_prefix(raw_path));
        let raw_path = aggregated.unwrap_or(raw_path);
        Some(self.route_for(&decode_path(raw_path).ok()?, false)?.1)
    }

    /// A closer route than `chosen`, to which a webhook might take the path: Express ignores letter case, and
    /// Java servers drop `;parameters`.
    pub fn lookalike_of(&self, path: &str, chosen: &Route) -> Option<&Route> {
        let mut closer = self
            .routes
            .iter()
            .filter(|route| route.closeness() > chosen.closeness());
        closer.find(|route| route.kind == RouteType::Admission && route.resembles(path))
    }
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Route {
    /// Percent-decoded.
    pub path: String,
    pub is_prefix: bool,
    pub kind: RouteType,
    /// Always for admission, never for a probe.
    pub requires_credential: bool,
    /// An admission route that takes ConversionReviews too.
    pub also_conversion: bool,
    /// Whether a ConversionReview passes here with no credential.
    pub has_open_conversions: bool,
    pub binding: Option<Binding>,
    pub subjects: Option<Vec<String>>,
    pub configurations: Option<Vec<String>>,
    pub issuers: Option<Vec<String>>,
    pub audiences: Option<Vec<Audience>>,
    pub fails_open: bool,
    pub on_refusal: OnRefusal,
}

impl Route {
    fn matches(&self, path: &str) -> bool {
        if self.kind != RouteType::Admission {
            return path == self.path;
        }
        // Many servers ignore a final slash, so adding one must not lead to a laxer route.
        match without_final_slash(path).strip_prefix(without_final_slash(&self.path)) {
            Some(rest) => rest.is_empty() || (self.is_prefix && rest.starts_with('/')),
            None => false,
        }
    }

    fn resembles(&self, path: &str) -> bool {
        let mut given = bare_segments(path);
        bare_segments(&self.path).all(|own| {
            given
                .next()
                .is_some_and(|one| one.eq_ignore_ascii_case(own))
        }) && (self.is_prefix || given.next().is_none())
    }

    fn closeness(&self) -> usize {
        if self.is_prefix {
            self.path.len()
        } else {
            usize::MAX
        }
    }
}

/// The route's name in metrics, logs and `/status`: its path, or its prefix and `/*`.
impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_prefix {
            write!(f, "{}/*", without_final_slash(&self.path))
        } else {
            f.write_str(&self.path)
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Tls {
    /// With a `directory`, these are the usual two names in it.
    pub source: TlsSource,
    /// Where to look for the pair by its content.
    pub directory: Option<PathBuf>,
    /// The hosts of `origins`, for choosing among several leaves that are found by their content.
    pub hosts: Vec<String>,
    /// When not empty, the pair is a CA that issues a leaf for these names.
    pub issue_for: Vec<String>,
    pub min_version: TlsVersion,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TlsSource {
    Files(KeyPairFiles),
    Secret(String),
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct KeyPairFiles {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Upstream {
    pub address: UpstreamAddress,
    pub tls: Option<UpstreamTls>,
    pub guarded_by: Option<Guard>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum UpstreamAddress {
    /// An IPv6 host has no brackets.
    Tcp {
        host: String,
        port: u16,
    },
    Unix(PathBuf),
}

impl UpstreamAddress {
    /// Whether calls to it stay inside the pod.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Tcp { host, .. } => is_loopback(host),
            Self::Unix(_) => true,
        }
    }
}

/// Whether a URL's host is `localhost` or a loopback address.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|ip| ip.is_loopback())
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct UpstreamTls {
    pub trust: UpstreamTrust,
    pub server_name: String,
    pub client_certificate: Option<KeyPairFiles>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum UpstreamTrust {
    Ca(PathBuf),
    Pinned(PathBuf),
    Unverified,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Issuer {
    Cluster,
    External {
        name: String,
        keys: KeyLocation,
        ca_file: Option<PathBuf>,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum KeyLocation {
    Discovery,
    Url(Url),
    File(PathBuf),
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ClientCertificates {
    pub ca_file: PathBuf,
    pub names: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TrustedSubjects {
    /// `None` stands for the cluster.
    pub issuer: Option<String>,
    pub subjects: Vec<String>,
}

/// A kind that a subresource carries although it belongs to another API group.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SubresourceKind {
    /// `None` stands for every resource.
    pub resource: Option<String>,
    /// The API group of that resource. `None` stands for every group.
    pub resource_group: Option<String>,
    pub subresource: String,
    pub group: String,
    /// `None` stands for every version.
    pub version: Option<String>,
    pub kind: String,
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    pub max_body_size: usize,
    pub max_buffered_size: usize,
    pub max_conversion_size: usize,
    pub max_header_size: usize,
    pub max_connections: usize,
    pub handshake_timeout: Duration,
    pub body_timeout: Duration,
    pub max_key_age: Duration,
    pub key_refresh_interval: Duration,
}
