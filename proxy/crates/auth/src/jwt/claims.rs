//! The claims of a webhook token, as Kubernetes 1.37 writes them. The KEP's text has other names.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::Deserialize;
use webhook_auth_proxy_config::{Audience, Binding, Config, Issuer};

use crate::principal::{Caller, Principal};

/// For clocks that differ.
pub(crate) const LEEWAY_SECONDS: f64 = 60.0;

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
    pub(crate) issuer: String,
    pub(crate) caller: Arc<Caller>,
    pub(crate) subject_uid: Option<String>,
    pub(crate) audiences: Vec<TokenAudience>,
    pub(crate) not_before: f64,
    pub(crate) expires: f64,
    pub(crate) groups: Vec<String>,
    /// Each with its `KIND/NAME`. A rightful token has exactly one.
    pub(crate) bindings: Vec<(Binding, String)>,
}

/// One entry of `aud`.
pub(crate) struct TokenAudience {
    pub(crate) parsed: Audience,
    pub(crate) as_written: String,
    /// Made by the first call that passes with this audience, for all later ones.
    pub(crate) principal: OnceLock<Arc<Principal>>,
}

impl TokenAudience {
    pub(crate) fn new(as_written: String) -> Self {
        Self {
            parsed: Audience::new(&as_written),
            as_written,
            principal: OnceLock::new(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("no `{0}` claim")]
pub(super) struct MissingClaim(&'static str);

fn time(seconds: f64) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}

impl Claims {
    pub(super) fn new(payload: Payload) -> Result<Self, MissingClaim> {
        let issuer = payload
            .iss
            .filter(|issuer| !issuer.is_empty())
            .ok_or(MissingClaim("iss"))?;
        let subject = payload
            .sub
            .filter(|subject| !subject.is_empty())
            .ok_or(MissingClaim("sub"))?;
        let audiences = match payload.aud.ok_or(MissingClaim("aud"))? {
            Audiences::One(audience) => vec![audience],
            Audiences::Many(audiences) => audiences,
        };
        let expires = payload.exp.ok_or(MissingClaim("exp"))?;
        let kubernetes = payload.kubernetes.unwrap_or_default();
        let groups = kubernetes.attestations.and_then(|attested| attested.groups);
        let mut bindings = Vec::new();
        for (kind, bound) in [
            (
                Binding::Validating,
                kubernetes.validatingwebhookconfiguration,
            ),
            (Binding::Mutating, kubernetes.mutatingwebhookconfiguration),
        ] {
            if let Some(bound) = bound {
                bindings.push((kind, format!("{kind}/{}", bound.name.unwrap_or_default())));
            }
        }
        Ok(Self {
            issuer,
            caller: Arc::new(Caller {
                subject,
                token_id: payload.jti,
                expires: time(expires + LEEWAY_SECONDS),
            }),
            subject_uid: kubernetes.serviceaccount.and_then(|account| account.uid),
            audiences: audiences.into_iter().map(TokenAudience::new).collect(),
            not_before: payload.nbf.unwrap_or(0.0).max(payload.iat.unwrap_or(0.0)),
            expires,
            groups: groups.unwrap_or_default(),
            bindings,
        })
    }

    /// Whether they are attested, or are for this webhook and from an issuer that it knows.
    pub(super) fn are_for(&self, config: &Config) -> bool {
        let is_ours = |audience: &Audience| {
            let mut listed = config
                .routes
                .iter()
                .flat_map(|route| route.audiences.iter().flatten());
            config
                .origins
                .iter()
                .any(|origin| audience.is_under(origin))
                || listed.any(|one| one == audience)
        };
        let is_known = |issuer: &Issuer| match issuer {
            Issuer::Cluster => self.caller.subject.starts_with("system:serviceaccount:"),
            Issuer::External { name, .. } => *name == self.issuer,
        };
        !self.groups.is_empty()
            || (config.issuers.iter().any(is_known)
                && self.audiences.iter().any(|one| is_ours(&one.parsed)))
    }

    /// The issuer never attests `""`: only `*` covers the core group.
    pub(crate) fn is_attested(&self) -> bool {
        !self.groups.is_empty() && !self.groups.iter().any(String::is_empty)
    }
}
