//! Authentication and the route's rules: all that can be decided before the body is read.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use webhook_auth_proxy_config::{Audience, RouteType};

use crate::{Bearer, Call, Claims, Keys, Reason, Refusal, Trail, identity::Value, trail::any_of};

const LEEWAY_SECONDS: f64 = 60.0;

/// What became of the connection's client certificate.
#[derive(Clone)]
pub enum Certificate {
    Absent,
    Untrusted(String),
    Trusted { name: Arc<str> },
}

/// Proof that a call comes from someone whom its route allows.
pub struct Caller(pub(crate) Credential);

pub(crate) enum Credential {
    Token {
        claims: Arc<Claims>,
        audience: Value,
    },
    Certificate {
        name: Arc<str>,
    },
}

impl Call<'_> {
    /// A presented token decides. The certificate is looked at only without one.
    pub fn authenticate(
        &self,
        keys: &Keys<'_>,
        certificate: impl FnOnce() -> Certificate,
        trail: &mut Trail,
    ) -> Result<Caller, Refusal> {
        self.expect(RouteType::Admission, trail)?;
        let credential = match Bearer::from_headers(&self.head.headers)? {
            Some(bearer) => {
                let claims = bearer.verify(keys, trail)?;
                trail.claims = Some(Arc::clone(&claims));
                self.judge_token(claims, keys.now, trail)?
            }
            None => self.judge_certificate(certificate(), trail)?,
        };
        self.expect_json()?;
        Ok(Caller(credential))
    }

    fn judge_token(
        &self,
        claims: Arc<Claims>,
        now: SystemTime,
        trail: &mut Trail,
    ) -> Result<Credential, Refusal> {
        let route = self.route();
        let now = now
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs_f64();
        trail.require(
            now <= claims.expires + LEEWAY_SECONDS,
            Reason::Expired,
            || {
                (
                    format!("after {}", date(now - LEEWAY_SECONDS)),
                    date(claims.expires),
                )
            },
        )?;
        trail.require(
            now >= claims.not_before - LEEWAY_SECONDS,
            Reason::NotYetValid,
            || {
                (
                    format!("before {}", date(now + LEEWAY_SECONDS)),
                    date(claims.not_before),
                )
            },
        )?;

        let audience = claims
            .audiences
            .iter()
            .find(|(audience, _)| self.accepts_audience(audience));
        let (_, audience) = trail.find(audience, Reason::WrongAudience, || {
            (
                self.expected_audiences(),
                any_of(claims.audiences.iter().map(|(audience, _)| audience)),
            )
        })?;

        trail.require(claims.is_attested(), Reason::NotAttested, || {
            (
                "admissionReviewAPIGroups with a group or *",
                format!("{:?}", claims.groups),
            )
        })?;

        let bound = match claims.bindings.as_slice() {
            [(kind, name)]
                if route.binding.is_none_or(|wanted| wanted == *kind) && !name.ends_with('/') =>
            {
                Some(name)
            }
            _ => None,
        };
        let configuration = trail.find(bound, Reason::WrongBinding, || {
            let kind = route
                .binding
                .map_or("validating or mutating", |kind| kind.as_str());
            let names: Vec<_> = claims.bindings.iter().map(|(_, name)| name).collect();
            (format!("one {kind} configuration"), format!("{names:?}"))
        })?;

        allow(
            route.issuers.as_deref(),
            &claims.issuer,
            Reason::IssuerNotAllowed,
            trail,
        )?;
        allow(
            route.subjects.as_deref(),
            &claims.subject,
            Reason::SubjectNotAllowed,
            trail,
        )?;
        allow(
            route.configurations.as_deref(),
            configuration,
            Reason::ConfigurationNotAllowed,
            trail,
        )?;
        Ok(Credential::Token {
            audience: audience.clone(),
            claims,
        })
    }

    fn judge_certificate(
        &self,
        certificate: Certificate,
        trail: &mut Trail,
    ) -> Result<Credential, Refusal> {
        let missing =
            |expected, received| Err(Refusal::new(Reason::MissingToken, expected, received));
        match (&self.config.client_certificates, certificate) {
            (None, Certificate::Absent) => missing("a bearer token", "no credential"),
            (None, _) => missing(
                "a bearer token",
                "a client certificate, but clientCertificates is not set",
            ),
            (Some(_), Certificate::Absent) => {
                missing("a bearer token or a client certificate", "no credential")
            }
            (Some(_), Certificate::Untrusted(why)) => Err(Refusal::new(
                Reason::UntrustedCertificate,
                "a certificate from clientCertificates.caFile",
                why,
            )),
            (Some(clients), Certificate::Trusted { name }) => {
                trail.certificate_name = Some(Arc::clone(&name));
                allow(
                    Some(&clients.names),
                    &name,
                    Reason::SubjectNotAllowed,
                    trail,
                )?;
                allow(
                    self.route().subjects.as_deref(),
                    &name,
                    Reason::SubjectNotAllowed,
                    trail,
                )?;
                Ok(Credential::Certificate { name })
            }
        }
    }

    /// The audience comes from the configuration and the path, never from `Host` or SNI, which a caller chooses.
    pub fn accepts_audience(&self, audience: &Audience) -> bool {
        match &self.route().audiences {
            Some(listed) => listed.contains(audience),
            None => self
                .config
                .origins
                .iter()
                .any(|origin| audience.is_at(origin, &self.path)),
        }
    }

    pub fn expected_audiences(&self) -> String {
        match &self.route().audiences {
            Some(listed) => any_of(listed),
            None => any_of(
                self.config
                    .origins
                    .iter()
                    .map(|origin| format!("{origin}{}", self.path)),
            ),
        }
    }
}

fn allow(
    list: Option<&[String]>,
    value: &str,
    reason: Reason,
    trail: &mut Trail,
) -> Result<(), Refusal> {
    let Some(list) = list else { return Ok(()) };
    trail.require(list.iter().any(|allowed| allowed == value), reason, || {
        (any_of(list), value)
    })
}

fn date(seconds: f64) -> String {
    const YEAR_10000: f64 = 253_402_300_800.0;
    if (0.0..YEAR_10000).contains(&seconds) {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds as u64))
            .to_string()
    } else {
        format!("{seconds:e} seconds from 1970")
    }
}
