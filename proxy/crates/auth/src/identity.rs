//! The headers that tell the webhook who is calling.

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::Claims;

pub(crate) static STATUS: HeaderName = HeaderName::from_static("x-webhook-auth-status");
pub(crate) static AUDIENCE: HeaderName = HeaderName::from_static("x-webhook-auth-audience");
static SUBJECT: HeaderName = HeaderName::from_static("x-webhook-auth-subject");
static CREDENTIAL: HeaderName = HeaderName::from_static("x-webhook-auth-credential");
static API_GROUP: HeaderName = HeaderName::from_static("x-webhook-auth-api-group");
static ISSUER: HeaderName = HeaderName::from_static("x-webhook-auth-issuer");
static SUBJECT_UID: HeaderName = HeaderName::from_static("x-webhook-auth-subject-uid");
static TOKEN_ID: HeaderName = HeaderName::from_static("x-webhook-auth-token-id");
static CONFIGURATION: HeaderName = HeaderName::from_static("x-webhook-auth-configuration");

/// Text as a header value: control and non-ASCII characters are percent-encoded.
#[derive(Clone)]
pub(crate) struct Value(pub HeaderValue);

impl Value {
    pub(crate) fn new(text: &str) -> Self {
        // A space at either end would be trimmed, and turn one name into another.
        const WITH_SPACE: &AsciiSet = &CONTROLS.add(b' ');
        let escaped = if text.trim_matches(' ') == text {
            CONTROLS
        } else {
            WITH_SPACE
        };
        let encoded = utf8_percent_encode(text, escaped).to_string();
        Self(HeaderValue::try_from(encoded).unwrap_or(HeaderValue::from_static("")))
    }
}

#[derive(Default)]
pub(crate) struct Identity(Vec<(&'static HeaderName, Value)>);

impl Identity {
    pub(crate) fn of_token(claims: &Claims, subject_uid: Option<&str>) -> Self {
        let groups = if claims.covers_every_group() {
            "*".to_owned()
        } else {
            claims.groups.join(",")
        };
        Self::of([
            (&SUBJECT, Some(claims.subject.as_str())),
            (&CREDENTIAL, Some("token")),
            (&API_GROUP, Some(&groups)),
            (&ISSUER, Some(&claims.issuer)),
            (&SUBJECT_UID, subject_uid),
            (&TOKEN_ID, claims.token_id.as_deref()),
            (
                &CONFIGURATION,
                claims.bindings.first().map(|(_, name)| name.as_str()),
            ),
        ])
    }

    pub(crate) fn of_certificate(name: &str) -> Self {
        Self::of([
            (&SUBJECT, Some(name)),
            (&CREDENTIAL, Some("certificate")),
            (&API_GROUP, Some("*")),
        ])
    }

    fn of<const N: usize>(headers: [(&'static HeaderName, Option<&str>); N]) -> Self {
        Self(
            headers
                .into_iter()
                .filter_map(|(name, text)| Some((name, Value::new(text?))))
                .collect(),
        )
    }

    pub(crate) fn add_to(&self, headers: &mut HeaderMap) {
        for (name, value) in &self.0 {
            headers.insert(*name, value.0.clone());
        }
    }
}
