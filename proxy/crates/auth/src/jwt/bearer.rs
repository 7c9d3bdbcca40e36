//! A bearer token's form and signature.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use webhook_auth_proxy_config::Config;

use super::{
    claims::{Claims, MissingClaim, Payload},
    key_set::{Fingerprint, KeySet, Keys},
};
use crate::{
    reason::Reason,
    trail::{Refusal, Trail, any_of},
};

/// A token as it was presented. It is neither `Debug` nor `Display`, so it cannot be logged.
pub struct Bearer<'a>(&'a [u8]);

impl<'a> Bearer<'a> {
    pub fn from_headers(headers: &'a HeaderMap) -> Result<Option<Self>, Refusal> {
        let malformed =
            |received| Refusal::new(Reason::MalformedToken, "one bearer token", received);
        let mut values = headers.get_all(AUTHORIZATION).iter();
        let Some(value) = values.next() else {
            return Ok(None);
        };
        if values.next().is_some() {
            return Err(malformed("several Authorization headers"));
        }
        match value.as_bytes().split_at_checked("Bearer ".len()) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => {
                Ok(Some(Self(token.trim_ascii())))
            }
            _ => Err(malformed("an Authorization header without one")),
        }
    }

    /// Whether it holds what claims to be a token for the proxy. Any other credential is the webhook's own.
    pub(crate) fn is_for_the_proxy(authorization: &HeaderValue, config: &Config) -> bool {
        let mut words = authorization.as_bytes().split(u8::is_ascii_whitespace);
        words.any(|word| Token::parse(word).is_ok_and(|token| token.claims.are_for(config)))
    }

    /// Checks the signature, and nothing that depends on the time or the request.
    ///
    /// Any pod can mint ordinary tokens, and must not push the API server's out of memory with them.
    /// So only a token that `can_pass` is remembered.
    pub fn verify(
        &self,
        keys: &Keys<'_>,
        can_pass: impl FnOnce(&Claims) -> bool,
        trail: &mut Trail,
    ) -> Result<Arc<Claims>, Refusal> {
        let fingerprint = Fingerprint::of(self.0);
        if let Some(claims) = keys.usable().find_map(|set| set.recall(&fingerprint)) {
            return Ok(claims);
        }
        let token = trail.parse(Token::parse(self.0), Reason::MalformedToken, "a JWT")?;
        let signer = token.signer(keys, trail).inspect_err(|_| {
            trail.claimed_issuer = Some(token.claims.issuer.clone());
        })?;
        let claims = Arc::new(token.claims);
        if can_pass(&claims) {
            signer.remember(&fingerprint, &claims);
        }
        Ok(claims)
    }
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
}

struct Token<'a> {
    header: Header,
    claims: Claims,
    signed_part: &'a str,
    signature: &'a str,
}

/// It quotes nothing from the token.
#[derive(Debug, thiserror::Error)]
enum Malformed {
    #[error("bytes that are not text")]
    NotText,
    #[error("text that is not three parts joined by dots")]
    NotThreeParts,
    #[error("a header that is not a JWT's")]
    Header,
    #[error("a critical extension, of which none is known")]
    CriticalExtension,
    #[error("claims that are not JSON, repeated, or of the wrong type")]
    Payload,
    #[error(transparent)]
    MissingClaim(#[from] MissingClaim),
}

impl<'a> Token<'a> {
    fn parse(token: &'a [u8]) -> Result<Self, Malformed> {
        let token = str::from_utf8(token).or(Err(Malformed::NotText))?;
        let [header, payload, signature] = segments(token).ok_or(Malformed::NotThreeParts)?;
        let signed_part = &token[..header.len() + 1 + payload.len()];
        let header: Header = decode(header).ok_or(Malformed::Header)?;
        if header.crit.is_some() {
            return Err(Malformed::CriticalExtension);
        }
        let payload: Payload = decode(payload).ok_or(Malformed::Payload)?;
        let claims = Claims::new(payload)?;
        Ok(Self {
            header,
            claims,
            signed_part,
            signature,
        })
    }

    /// The key set that vouches for this token. Only those of its own `iss` are asked.
    fn signer<'k>(&self, keys: &Keys<'k>, trail: &mut Trail) -> Result<&'k KeySet, Refusal> {
        let (issuer, kid) = (&self.claims.issuer, &self.header.kid);
        let own = || keys.all().filter(|set| set.may_be_for(issuer));
        trail.require(own().next().is_some(), Reason::UnknownIssuer, || {
            (any_of(keys.all().flat_map(KeySet::issuers)), issuer)
        })?;

        let usable = || own().filter(|set| keys.is_usable(set));
        let all_keys = || usable().flat_map(|set| set.keys().iter().map(move |key| (set, key)));
        let named = || all_keys().filter(|(_, key)| key.id == *kid);
        let is_known = named().next().is_some();
        if !is_known && let Some(missing) = own().find(|set| !keys.is_usable(set)) {
            let state = if missing.keys().is_empty() {
                "none fetched so far"
            } else {
                "older than limits.maxKeyAge"
            };
            return Err(Refusal::new(
                Reason::KeysUnavailable,
                format!("the keys of {issuer}"),
                state,
            ));
        }
        let name = |id: &Option<String>| id.clone().unwrap_or("no kid".into());
        trail.require(is_known, Reason::UnknownKey, || {
            (any_of(all_keys().map(|(_, key)| name(&key.id))), name(kid))
        })?;

        let signer = named()
            .find(|(_, key)| key.verifies(&self.header.alg, self.signed_part, self.signature));
        trail.find(signer.map(|(set, _)| set), Reason::BadSignature, || {
            let verdict = if signer.is_some() { "valid" } else { "invalid" };
            let algorithms = any_of(named().flat_map(|(_, key)| key.algorithms()));
            (
                format!("valid {algorithms}"),
                format!("{verdict} {}", self.header.alg),
            )
        })
    }
}

/// The claims of a token that nothing has verified: the pod's own, or one that `explain` describes.
pub fn unverified_claims(token: &str) -> Option<serde_json::Value> {
    let [_, payload, _] = segments(token)?;
    decode(payload)
}

fn segments(token: &str) -> Option<[&str; 3]> {
    let mut parts = token.split('.');
    let segments = [parts.next()?, parts.next()?, parts.next()?];
    parts.next().is_none().then_some(segments)
}

fn decode<T: DeserializeOwned>(segment: &str) -> Option<T> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(segment).ok()?;
    // serde would also fill a struct from an array.
    json.trim_ascii_start()
        .starts_with(b"{")
        .then(|| serde_json::from_slice(&json).ok())?
}
