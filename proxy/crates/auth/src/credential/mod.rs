//! The second stage: who is calling. It is decided before the body is read.
//!
//! Each kind of credential is one file that gives a [`Principal`]. No later stage knows the kinds.

pub(crate) mod aggregator;
mod certificate;
mod peer;
pub(crate) mod token;
mod trust;

use std::sync::Arc;

use http::{HeaderName, HeaderValue, header::AUTHORIZATION};
use webhook_auth_proxy_config::{Route, RouteType};
use webhook_auth_proxy_status::Credential;

use crate::{
    evidence,
    forward::ForwardHead,
    jwt::Bearer,
    principal::Principal,
    reason::Reason,
    route::Routed,
    trail::{Refusal, Trail},
};

pub use self::{
    peer::{ClientCa, FrontProxy, PeerCertificate},
    trust::Trust,
};

/// A call from someone whom its route allows. Its body is still to be checked.
pub struct Authenticated<'a> {
    pub(crate) route: &'a Route,
    /// For a caller with no credential on an admission route that takes conversions from anyone.
    pub(crate) unless_conversion: Option<Refusal>,
    pub(crate) head: ForwardHead<'a>,
}

impl<'a> Routed<'a> {
    pub fn authenticate(
        &self,
        peer: &PeerCertificate,
        trust: &Trust<'_>,
        trail: &mut Trail,
    ) -> Result<Authenticated<'a>, Refusal> {
        self.check_method(trail)?;
        let route = self.route();
        let (mut principal, mut unless_conversion) = (None, None);
        if route.requires_credential {
            let identified = self.identify(peer, trust, trail);
            trail.evidence.is_relayed =
                identified.is_err() && evidence::is_relayed(&self.head.headers);
            match identified {
                Ok(identified) => principal = Some(identified),
                Err(refusal)
                    if route.has_open_conversions && refusal.reason == Reason::MissingToken =>
                {
                    unless_conversion = Some(refusal);
                }
                Err(refusal) => return Err(refusal),
            }
        }
        if route.kind != RouteType::Probe {
            self.check_content_type()?;
        }
        Ok(Authenticated {
            route,
            unless_conversion,
            head: ForwardHead::checked(self, principal),
        })
    }

    /// One credential decides, and a call gets no second try with another.
    fn identify(
        &self,
        peer: &PeerCertificate,
        trust: &Trust<'_>,
        trail: &mut Trail,
    ) -> Result<Arc<Principal>, Refusal> {
        if let Some(settings) = self.aggregator {
            trail.evidence.credential = Some(Credential::Aggregator);
            trail.evidence.certificate = peer.presented();
            return aggregator::authenticate(self, settings, peer, trust, trail);
        }
        if !self.leaves_it_to_the_certificate(peer)
            && let Some(bearer) = Bearer::from_headers(&self.head.headers)?
        {
            trail.evidence.credential = Some(Credential::Token);
            return token::authenticate(self, &bearer, trust, trail);
        }
        trail.evidence.credential = Some(Credential::Certificate);
        trail.evidence.certificate = peer.presented();
        certificate::authenticate(self, peer, trust, trail)
    }

    /// Beside its certificate, an API server may send a credential that the webhook itself demands.
    fn leaves_it_to_the_certificate(&self, peer: &PeerCertificate) -> bool {
        let mut credentials = self.head.headers.get_all(AUTHORIZATION).iter();
        peer.is_present()
            && self.config.client_certificates.is_some()
            && !credentials.any(|credential| Bearer::is_for_the_proxy(credential, self.config))
    }
}

impl<'a> Authenticated<'a> {
    /// `None` on a route that is open to all.
    pub fn principal(&self) -> Option<&Principal> {
        self.head.principal()
    }

    /// What the call is refused for if its body is no ConversionReview.
    pub fn unless_conversion(&self) -> Option<&Refusal> {
        self.unless_conversion.as_ref()
    }

    /// What the webhook will be told if the body passes too.
    pub fn identity_headers(&self) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
        self.head.identity_headers()
    }
}
