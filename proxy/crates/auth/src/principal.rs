//! Who is calling, in the one form that every credential gives.

use std::{sync::Arc, time::SystemTime};

use http::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use webhook_auth_proxy_status::Credential;

/// A name that a credential has proved, whether or not its route allows it.
#[derive(Debug)]
pub struct Caller {
    pub subject: String,
    pub token_id: Option<String>,
    /// When its credential stops working, if that is a time that can be told.
    pub expires: Option<SystemTime>,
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

/// A caller that its route allows, the API groups that it may ask about, and how it was proved.
pub struct Principal {
    caller: Arc<Caller>,
    credential: Credential,
    groups: ApiGroups,
    headers: Vec<(HeaderName, HeaderValue)>,
}

#[derive(PartialEq)]
pub(crate) enum ApiGroups {
    Any,
    Named(Vec<String>),
}

impl ApiGroups {
    pub(crate) fn listed(groups: &[String]) -> Self {
        if groups.iter().any(|group| group == "*") {
            Self::Any
        } else {
            Self::Named(groups.to_vec())
        }
    }
}

impl Principal {
    pub(crate) fn new(caller: &Arc<Caller>, credential: Credential, groups: ApiGroups) -> Self {
        let group_list = match &groups {
            ApiGroups::Any => "*".to_owned(),
            ApiGroups::Named(names) => names.join(","),
        };
        let principal = Self {
            caller: Arc::clone(caller),
            credential,
            groups,
            headers: Vec::new(),
        };
        principal
            .with_header("x-webhook-auth-subject", Some(&caller.subject))
            .with_header("x-webhook-auth-credential", Some(credential.as_str()))
            .with_header("x-webhook-auth-api-group", Some(&group_list))
    }

    /// Adds an identity header, if there is a value for it.
    pub(crate) fn with_header(mut self, name: &'static str, value: Option<&str>) -> Self {
        if let Some(value) = value {
            self.headers
                .push((HeaderName::from_static(name), header_value(value)));
        }
        self
    }

    pub fn caller(&self) -> &Arc<Caller> {
        &self.caller
    }

    pub(crate) fn credential(&self) -> Credential {
        self.credential
    }

    pub(crate) fn groups(&self) -> &ApiGroups {
        &self.groups
    }

    pub(crate) fn headers(&self) -> &[(HeaderName, HeaderValue)] {
        &self.headers
    }
}

/// Control and non-ASCII characters are percent-encoded, so that text stays text.
fn header_value(text: &str) -> HeaderValue {
    // A space at either end would be trimmed, and turn one name into another.
    const WITH_SPACE: &AsciiSet = &CONTROLS.add(b' ');
    let is_padded = text.starts_with(' ') || text.ends_with(' ');
    let escaped = if is_padded { WITH_SPACE } else { CONTROLS };
    let encoded = utf8_percent_encode(text, escaped).to_string();
    HeaderValue::try_from(encoded).unwrap_or(HeaderValue::from_static(""))
}
