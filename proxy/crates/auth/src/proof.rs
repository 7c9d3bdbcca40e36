//! The three grounds on which a request may reach the webhook.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use webhook_auth_proxy_config::{Config, Mode, RouteType};

use crate::{
    Call, Caller, Depth, Reason, Refusal, Review, Scanner, Trail,
    caller::Credential,
    identity::{AUDIENCE, Identity, STATUS},
    review::scope,
};

pub enum Proof {
    Admitted(Admitted),
    Exempt(Exempt),
    Unverified(Unverified),
}

/// A caller and its review have passed every check. It holds the very bytes that were checked.
pub struct Admitted {
    caller: Caller,
    body: Bytes,
}

/// A probe or a conversion, which cannot be read as an AdmissionReview.
pub struct Exempt {
    body: Bytes,
}

/// A request that passes only because the proxy observes.
pub struct Unverified(());

impl Caller {
    pub fn admit(self, body: Bytes, config: &Config, trail: &mut Trail) -> Result<Proof, Refusal> {
        let attested = match &self.0 {
            Credential::Token { claims, .. } if !claims.covers_every_group() => {
                Some(&claims.groups)
            }
            _ => None,
        };
        let depth = if attested.is_some() {
            Depth::Objects
        } else {
            Depth::Envelope
        };
        let review = trail.parse(
            Review::skim(&body, depth),
            Reason::MalformedReview,
            "an AdmissionReview",
        )?;
        trail.review_uid = review.request.uid.as_deref().map(str::to_owned);
        if let Some(groups) = attested {
            scope::check(&review.request, groups, &config.subresource_kinds, trail)?;
        }
        Ok(Proof::Admitted(Admitted { caller: self, body }))
    }
}

/// Proof that a call is a POST to a conversion route. Its body is still to be checked.
pub struct Conversion(());

impl Call<'_> {
    pub fn probe(&self, has_body: bool, trail: &mut Trail) -> Result<Proof, Refusal> {
        self.expect(RouteType::Probe, trail)?;
        trail.require(!has_body, Reason::BodyTooLarge, || {
            ("no body", if has_body { "a body" } else { "no body" })
        })?;
        Ok(Proof::Exempt(Exempt { body: Bytes::new() }))
    }

    pub fn conversion(&self, trail: &mut Trail) -> Result<Conversion, Refusal> {
        self.expect(RouteType::Conversion, trail)?;
        self.expect_json()?;
        Ok(Conversion(()))
    }
}

impl Conversion {
    pub fn admit(self, body: Bytes, trail: &mut Trail) -> Result<Proof, Refusal> {
        trail.parse(
            Scanner::conversion().scan(&body),
            Reason::MalformedReview,
            "a ConversionReview",
        )?;
        Ok(Proof::Exempt(Exempt { body }))
    }
}

impl Proof {
    pub fn unverified(config: &Config) -> Option<Self> {
        (config.mode == Mode::Observe).then_some(Self::Unverified(Unverified(())))
    }

    pub fn add_identity(&self, headers: &mut HeaderMap) {
        let status = match self {
            Self::Admitted(_) => const { HeaderValue::from_static("verified") },
            Self::Exempt(_) => const { HeaderValue::from_static("exempt") },
            Self::Unverified(_) => const { HeaderValue::from_static("unverified") },
        };
        headers.insert(&STATUS, status);
        let Self::Admitted(Admitted {
            caller: Caller(credential),
            ..
        }) = self
        else {
            return;
        };
        match credential {
            Credential::Token { claims, audience } => {
                claims.identity.add_to(headers);
                headers.insert(&AUDIENCE, audience.0.clone());
            }
            Credential::Certificate { name } => Identity::of_certificate(name).add_to(headers),
        }
    }

    /// `None` when nothing was checked, and the body goes on as it arrives.
    pub fn into_checked_body(self) -> Option<Bytes> {
        match self {
            Self::Admitted(Admitted { body, .. }) | Self::Exempt(Exempt { body }) => Some(body),
            Self::Unverified(_) => None,
        }
    }
}
