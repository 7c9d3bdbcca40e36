//! The claims of a webhook token, as Kubernetes 1.37 writes them. The KEP's text has other names.

use serde::Deserialize;
use webhook_auth_proxy_config::{Audience, Binding};

use crate::identity::{Identity, Value};

#[derive(Deserialize)]
pub(crate) struct Payload {
    iss: Option<String>,
    sub: Option<String>,
    aud: Option<Audiences>,
    exp: Option<f64>,
    nbf: Option<f64>,
    iat: Option<f64>,
    jti: Option<String>,
    #[serde(rename = "kubernetes.io")]
    kubernetes: Option<Kubernetes>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Audiences {
    One(String),
    Many(Vec<String>),
}

#[derive(Default, Deserialize)]
struct Kubernetes {
    serviceaccount: Option<Reference>,
    validatingwebhookconfiguration: Option<Reference>,
    mutatingwebhookconfiguration: Option<Reference>,
    attestations: Option<Attestations>,
}

#[derive(Deserialize)]
struct Reference {
    name: Option<String>,
    uid: Option<String>,
}

#[derive(Deserialize)]
struct Attestations {
    #[serde(rename = "admissionReviewAPIGroups")]
    groups: Option<Vec<String>>,
}

/// Parsed once for each token, into the form in which every later request checks them.
pub struct Claims {
    pub issuer: String,
    pub subject: String,
    pub token_id: Option<String>,
    pub(crate) audiences: Vec<(Audience, Value)>,
    pub(crate) not_before: f64,
    pub(crate) expires: f64,
    pub(crate) groups: Vec<String>,
    /// Each with its `KIND/NAME`. A rightful token has exactly one.
    pub(crate) bindings: Vec<(Binding, String)>,
    pub(crate) identity: Identity,
}

impl Claims {
    /// The error is the name of a missing claim.
    pub(crate) fn new(payload: Payload) -> Result<Self, &'static str> {
        let issuer = payload
            .iss
            .filter(|issuer| !issuer.is_empty())
            .ok_or("iss")?;
        let subject = payload
            .sub
            .filter(|subject| !subject.is_empty())
            .ok_or("sub")?;
        let audiences = match payload.aud.ok_or("aud")? {
            Audiences::One(audience) => vec![audience],
            Audiences::Many(audiences) => audiences,
        };
        let kubernetes = payload.kubernetes.unwrap_or_default();
        let groups = kubernetes
            .attestations
            .and_then(|attested| attested.groups)
            .unwrap_or_default();
        let bindings: Vec<_> = [
            (
                Binding::Validating,
                kubernetes.validatingwebhookconfiguration,
            ),
            (Binding::Mutating, kubernetes.mutatingwebhookconfiguration),
        ]
        .into_iter()
        .filter_map(|(kind, bound)| {
            Some((kind, format!("{kind}/{}", bound?.name.unwrap_or_default())))
        })
        .collect();
        let mut claims = Self {
            issuer,
            subject,
            token_id: payload.jti,
            audiences: audiences
                .iter()
                .map(|audience| (Audience::new(audience), Value::new(audience)))
                .collect(),
            not_before: payload.nbf.unwrap_or(0.0).max(payload.iat.unwrap_or(0.0)),
            expires: payload.exp.ok_or("exp")?,
            groups,
            bindings,
            identity: Identity::default(),
        };
        let subject_uid = kubernetes.serviceaccount.and_then(|account| account.uid);
        claims.identity = Identity::of_token(&claims, subject_uid.as_deref());
        Ok(claims)
    }

    /// The issuer never attests `""`: only `*` covers the core group.
    pub(crate) fn is_attested(&self) -> bool {
        !self.groups.is_empty() && !self.groups.iter().any(String::is_empty)
    }

    pub(crate) fn covers_every_group(&self) -> bool {
        self.groups.iter().any(|group| group == "*")
    }
}
