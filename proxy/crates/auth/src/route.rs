//! The first step: which route a request is for.

use std::borrow::Cow;

use http::{Method, header::CONTENT_TYPE, request::Parts};
use webhook_auth_proxy_config::{Config, Route, RouteType, decode_path};

use crate::{Reason, Refusal, Trail, trail::any_of};

/// A request whose path has a route.
pub struct Call<'a> {
    pub(crate) config: &'a Config,
    pub(crate) head: &'a Parts,
    pub(crate) path: Cow<'a, str>,
    route_index: usize,
}

impl<'a> Call<'a> {
    pub fn new(config: &'a Config, head: &'a Parts, trail: &mut Trail) -> Result<Self, Refusal> {
        let raw = head.uri.path();
        let decoded = decode_path(raw).map_err(|why| format!("a path that {why}"));
        let path = trail.parse(decoded, Reason::BadPath, "an unambiguous path")?;
        let found = config.route_for(&path, is_read(&head.method));
        let (route_index, route) =
            trail.find(found, Reason::NoRoute, || (any_of(&config.routes), raw))?;
        if let Some(other) = config.lookalike_of(&path, route) {
            return Err(Refusal::new(
                Reason::BadPath,
                other,
                format!("{raw}, which only resembles it"),
            ));
        }
        Ok(Self {
            config,
            head,
            path,
            route_index,
        })
    }

    pub fn route_index(&self) -> usize {
        self.route_index
    }

    pub fn route(&self) -> &'a Route {
        &self.config.routes[self.route_index]
    }

    /// Requires the route to be of this type, and the method to suit it.
    pub(crate) fn expect(&self, kind: RouteType, trail: &mut Trail) -> Result<(), Refusal> {
        let method = &self.head.method;
        let (suits, expected) = match kind {
            RouteType::Probe => (is_read(method), "GET or HEAD"),
            RouteType::Admission | RouteType::Conversion => (method == Method::POST, "POST"),
        };
        trail.require(
            suits && self.route().kind == kind,
            Reason::MethodNotAllowed,
            || (expected, method),
        )
    }

    /// Under another media type or charset, a webhook could read the same bytes as another review.
    pub(crate) fn expect_json(&self) -> Result<(), Refusal> {
        match self
            .head
            .headers
            .get_all(CONTENT_TYPE)
            .iter()
            .find(|value| !is_json(value.as_bytes()))
        {
            Some(other) => Err(Refusal::new(
                Reason::MalformedReview,
                "application/json",
                format!("{other:?}"),
            )),
            None => Ok(()),
        }
    }
}

fn is_read(method: &Method) -> bool {
    method == Method::GET || method == Method::HEAD
}

fn is_json(content_type: &[u8]) -> bool {
    let mut parts = content_type
        .split(|&byte| byte == b';')
        .map(<[u8]>::trim_ascii);
    parts
        .next()
        .is_some_and(|media_type| media_type.eq_ignore_ascii_case(b"application/json"))
        && parts.all(|parameter| parameter.eq_ignore_ascii_case(b"charset=utf-8"))
}
