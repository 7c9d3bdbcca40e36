//! The last stage: the request that the webhook gets.
//!
//! It is built afresh from an allow-list, so neither the token nor a forged identity can come along.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, header::HOST, request::Parts};
use webhook_auth_proxy_config::{Config, Mode};

use crate::{
    principal::Principal,
    route::{Routed, aggregated_path},
    streaming::Streaming,
};

/// Proof that a request may go to the webhook.
pub struct Forward<'a> {
    head: ForwardHead<'a>,
    body: ForwardBody,
}

pub enum ForwardBody {
    /// The very bytes that were checked.
    Checked(Vec<Bytes>),
    /// Gives out each byte once it has been checked, and the last ones once all have.
    Streaming(Box<Streaming>),
    /// Only in `observe`: the caller's bytes go on as they arrive.
    Unchecked,
}

/// Why a request may go to the webhook.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grounds {
    /// Its caller and its review have passed every check.
    Verified,
    /// It is a probe or a conversion, which cannot be read as an AdmissionReview.
    Exempt,
    /// The proxy only observes.
    Unverified,
}

pub struct ForwardHead<'a> {
    config: &'a Config,
    request: &'a Parts,
    grounds: Grounds,
    principal: Option<Arc<Principal>>,
}

impl<'a> Forward<'a> {
    pub(crate) fn checked(head: ForwardHead<'a>, body: ForwardBody) -> Self {
        Self { head, body }
    }

    /// For a request that was refused. `None` unless the mode is `observe`.
    pub fn unverified(config: &'a Config, request: &'a Parts) -> Option<Self> {
        let head = ForwardHead {
            config,
            request,
            grounds: Grounds::Unverified,
            principal: None,
        };
        (config.mode == Mode::Observe).then_some(Self {
            head,
            body: ForwardBody::Unchecked,
        })
    }

    pub fn head(&self) -> &ForwardHead<'a> {
        &self.head
    }

    pub fn into_parts(self) -> (ForwardHead<'a>, ForwardBody) {
        (self.head, self.body)
    }
}

impl<'a> ForwardHead<'a> {
    pub(crate) fn checked(call: &Routed<'a>, principal: Option<Arc<Principal>>) -> Self {
        let grounds = if principal.is_some() {
            Grounds::Verified
        } else {
            Grounds::Exempt
        };
        Self {
            config: call.config,
            request: call.head,
            grounds,
            principal,
        }
    }

    pub(crate) fn config(&self) -> &'a Config {
        self.config
    }

    pub fn principal(&self) -> Option<&Principal> {
        self.principal.as_deref()
    }

    pub fn grounds(&self) -> Grounds {
        self.grounds
    }

    pub fn method(&self) -> &Method {
        &self.request.method
    }

    /// Byte for byte, but for the aggregator's prefix.
    pub fn path(&self) -> &str {
        match aggregated_path(self.config, self.request) {
            Some((_, path)) => path,
            None => self.request.uri.path(),
        }
    }

    pub fn query(&self) -> Option<&str> {
        self.request.uri.query()
    }

    /// Every header but those that frame the body.
    pub fn headers(&self) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
        static DEFAULT_HOST: (HeaderName, HeaderValue) =
            (HOST, HeaderValue::from_static("localhost"));
        let (own, allowed) = (&self.request.headers, &self.config.forward_headers);
        let host = (!own.contains_key(HOST)).then_some((&DEFAULT_HOST.0, &DEFAULT_HOST.1));
        let forwarded = own.iter().filter(|(name, _)| allowed.contains(name));
        host.into_iter()
            .chain(forwarded)
            .chain(self.identity_headers())
    }

    /// The headers that tell the webhook who is calling.
    pub fn identity_headers(&self) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
        static STATUS: HeaderName = HeaderName::from_static("x-webhook-auth-status");
        static VERIFIED: HeaderValue = HeaderValue::from_static("verified");
        static EXEMPT: HeaderValue = HeaderValue::from_static("exempt");
        static UNVERIFIED: HeaderValue = HeaderValue::from_static("unverified");
        let status = match self.grounds {
            Grounds::Verified => &VERIFIED,
            Grounds::Exempt => &EXEMPT,
            Grounds::Unverified => &UNVERIFIED,
        };
        let identity = self.principal().map_or(&[][..], Principal::headers);
        std::iter::once((&STATUS, status)).chain(identity.iter().map(|(name, value)| (name, value)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{World, request};

    #[test]
    fn only_observe_forwards_a_refused_call_and_never_its_credentials() {
        let sent = [
            ("authorization", "Bearer x"),
            ("x-webhook-auth-subject", "x"),
            ("accept", "*/*"),
        ];
        let call = request("POST", "/validate", &sent);
        assert!(Forward::unverified(&World::new(json!({})).config, &call).is_none());

        let observing = World::new(json!({"mode": "observe"}));
        let forward = Forward::unverified(&observing.config, &call).unwrap();
        let names: Vec<_> = forward
            .head()
            .headers()
            .map(|(name, _)| name.as_str())
            .collect();
        assert_eq!(names, ["host", "accept", "x-webhook-auth-status"]);
    }
}
