//! The first stage: which route a request is for.

use std::borrow::Cow;

use http::{Method, header::CONTENT_TYPE, request::Parts};
use webhook_auth_proxy_config::{Aggregator, Config, Route, RouteType, decode_path};

use crate::{
    reason::Reason,
    trail::{Refusal, Trail, any_of},
};

/// A request whose path has a route.
pub struct Routed<'a> {
    pub(crate) config: &'a Config,
    pub(crate) head: &'a Parts,
    /// Set if the path came under the aggregator's prefix.
    pub(crate) aggregator: Option<&'a Aggregator>,
    /// Without that prefix, and percent-decoded.
    pub(crate) path: Cow<'a, str>,
    route: &'a Route,
    route_index: usize,
}

impl<'a> Routed<'a> {
    pub fn new(config: &'a Config, head: &'a Parts, trail: &mut Trail) -> Result<Self, Refusal> {
        let (aggregator, raw) = match aggregated_path(config, head) {
            Some((aggregator, path)) => (Some(aggregator), path),
            None => (None, head.uri.path()),
        };
        let decoded = decode_path(raw).map_err(|why| format!("a path that {why}"));
        let path = trail.parse(decoded, Reason::BadPath, "an unambiguous path")?;

        let found = config.route_for(&path, is_read(&head.method));
        let (route_index, route) =
            trail.find(found, Reason::NoRoute, || (any_of(&config.routes), raw))?;
        if let Some(other) = config.lookalike_of(&path, route) {
            let received = format!("{raw}, which only resembles it");
            return Err(Refusal::new(Reason::BadPath, other, received));
        }
        Ok(Self {
            config,
            head,
            aggregator,
            path,
            route,
            route_index,
        })
    }

    pub fn route(&self) -> &'a Route {
        self.route
    }

    /// The route's place in the configuration.
    pub fn route_index(&self) -> usize {
        self.route_index
    }

    pub(crate) fn check_method(&self, trail: &mut Trail) -> Result<(), Refusal> {
        let method = &self.head.method;
        let (suits, expected) = match self.route.kind {
            RouteType::Probe => (is_read(method), "GET or HEAD"),
            RouteType::Admission | RouteType::Conversion => (method == Method::POST, "POST"),
        };
        trail.require(suits, Reason::MethodNotAllowed, || (expected, method))
    }

    /// Under another media type or charset, a webhook could read the same bytes as another review.
    pub(crate) fn check_content_type(&self) -> Result<(), Refusal> {
        for content_type in self.head.headers.get_all(CONTENT_TYPE) {
            if !is_json(content_type.as_bytes()) {
                let received = format!("{content_type:?}");
                return Err(Refusal::new(
                    Reason::MalformedReview,
                    "application/json",
                    received,
                ));
            }
        }
        Ok(())
    }
}

/// The webhook's own path, for a request under `/apis/GROUP/v1`.
pub(crate) fn aggregated_path<'a>(
    config: &'a Config,
    head: &'a Parts,
) -> Option<(&'a Aggregator, &'a str)> {
    let aggregator = config.aggregator.as_ref()?;
    Some((aggregator, aggregator.strip_prefix(head.uri.path())?))
}

pub(crate) fn is_read(method: &Method) -> bool {
    method == Method::GET || method == Method::HEAD
}

fn is_json(content_type: &[u8]) -> bool {
    let mut parts = content_type
        .split(|&byte| byte == b';')
        .map(<[u8]>::trim_ascii);
    let media_type = parts.next().unwrap_or_default();
    media_type.eq_ignore_ascii_case(b"application/json")
        && parts.all(|parameter| parameter.eq_ignore_ascii_case(b"charset=utf-8"))
}
