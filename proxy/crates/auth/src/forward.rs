//! The last stage: the request that the webhook gets.
//!
//! It is built afresh, so neither the token nor a forged identity can come along.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, request::Parts};
use webhook_auth_proxy_config::{Config, Mode};

use crate::{
    headers::Forwarding,
    principal::{Grounds, Principal},
    redirect::Redirect,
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

    pub fn is_aggregated(&self) -> bool {
        aggregated_path(self.config, self.request).is_some()
    }

    /// The path and the query, byte for byte but for the aggregator's prefix.
    pub fn target(&self) -> Uri {
        let uri = &self.request.uri;
        let target = match (aggregated_path(self.config, self.request), uri.query()) {
            (Some((_, path)), Some(query)) => format!("{path}?{query}").try_into().ok(),
            (Some((_, path)), None) => path.try_into().ok(),
            (None, _) => uri.path_and_query().cloned().map(Uri::from),
        };
        // The target of a CONNECT has no path.
        target.unwrap_or_default()
    }

    /// Every header but those that frame the body. `dropped` is told of each that `enforce` takes away, or would.
    pub fn headers(&self, dropped: impl FnMut(&HeaderName)) -> HeaderMap {
        let forwarding = Forwarding {
            config: self.config,
            sent: &self.request.headers,
            grounds: self.grounds,
            principal: self.principal(),
            is_aggregated: self.is_aggregated(),
        };
        let identity = self.identity_headers();
        let mut headers = HeaderMap::with_capacity(forwarding.sent.len() + identity.size_hint().0);
        forwarding.copy_to(&mut headers, dropped);
        for (name, value) in identity {
            headers.insert(name, value.clone());
        }
        headers
    }

    /// What the webhook's answer to a review at `target` asks for, if it is a redirect.
    pub fn redirect(
        &self,
        target: &Uri,
        status: StatusCode,
        answer: &HeaderMap,
    ) -> Option<Redirect> {
        (self.method() == Method::POST)
            .then(|| Redirect::of(self.config, target, status, answer))?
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
    fn only_observe_forwards_a_refused_call_and_never_the_proxys_token_or_a_forged_identity() {
        let observing = World::new(json!({"mode": "observe"}));
        let mut call = observing.call_with_token("*", |claims| claims["exp"] = json!(1));
        let others = [
            ("x-webhook-auth-subject", "x"),
            ("x_remote_user", "x"),
            ("connection", "close, X-Hop"),
            ("x-hop", "x"),
            ("x-tenant", "a"),
        ];
        call.headers.extend(request("POST", "/", &others).headers);
        assert!(Forward::unverified(&World::new(json!({})).config, &call).is_none());

        let forward = Forward::unverified(&observing.config, &call).unwrap();
        let headers = forward
            .head()
            .headers(|name| panic!("{name} is no rightful caller's"));
        let names: Vec<_> = headers.keys().collect();
        assert_eq!(names, ["x-tenant", "host", "x-webhook-auth-status"]);
    }
}
