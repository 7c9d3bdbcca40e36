//! A bearer token: its time, audience, attestation and binding (KEP-6060), and the route's lists.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use webhook_auth_proxy_config::{Audience, Binding, Config, Issuer};
use webhook_auth_proxy_status::Credential;

use super::trust::Trust;
use crate::{
    jwt::{Bearer, Claims, Keys, LEEWAY_SECONDS, TokenAudience},
    principal::{ApiGroups, Principal},
    reason::Reason,
    route::Routed,
    trail::{Refusal, Trail, any_of},
};

pub(super) fn authenticate(
    call: &Routed<'_>,
    bearer: &Bearer<'_>,
    trust: &Trust<'_>,
    trail: &mut Trail,
) -> Result<Arc<Principal>, Refusal> {
    let keys = Keys {
        sets: trust.key_sets,
        max_age: call.config.limits.max_key_age,
        now: trust.now,
    };
    let claims = bearer.verify(
        &keys,
        |claims| claims.is_attested() || is_trusted(call.config, claims),
        trail,
    )?;
    trail.caller = Some(Arc::clone(&claims.caller));

    check_time(&claims, trust.now, trail)?;
    let audience = check_audience(call, &claims.audiences, trail)?;
    let mut configuration = None;
    if !is_trusted(call.config, &claims) {
        trail.require(claims.is_attested(), Reason::NotAttested, || {
            let expected = "admissionReviewAPIGroups with a group or *";
            (expected, format!("{:?}", claims.groups))
        })?;
        configuration = Some(check_binding(call, &claims.bindings, trail)?);
    }

    let route = call.route();
    trail.allow(
        route.issuers.as_deref(),
        &claims.issuer,
        Reason::IssuerNotAllowed,
    )?;
    trail.allow(
        route.subjects.as_deref(),
        &claims.caller.subject,
        Reason::SubjectNotAllowed,
    )?;
    if let Some(configuration) = configuration {
        check_configuration(call, configuration, trail)?;
    }

    let principal = audience
        .principal
        .get_or_init(|| principal(&claims, audience, configuration));
    Ok(Arc::clone(principal))
}

/// Whether this is an ordinary token from one of its issuer's `trustedSubjects`.
/// An attested token is always held to its attestation.
fn is_trusted(config: &Config, claims: &Claims) -> bool {
    if !claims.groups.is_empty() {
        return false;
    }
    // A token that verified under no named issuer is the cluster's.
    let is_named =
        |issuer: &Issuer| matches!(issuer, Issuer::External { name, .. } if *name == claims.issuer);
    let issuer = config
        .issuers
        .iter()
        .any(is_named)
        .then_some(&claims.issuer);
    let mut lists = config.trusted_subjects.iter();
    lists.any(|list| {
        list.issuer.as_ref() == issuer && list.subjects.contains(&claims.caller.subject)
    })
}

/// `configuration` is `None` for a trusted subject's ordinary token.
fn principal(
    claims: &Claims,
    audience: &TokenAudience,
    configuration: Option<&str>,
) -> Arc<Principal> {
    let groups = match configuration {
        Some(_) => ApiGroups::listed(&claims.groups),
        None => ApiGroups::Any,
    };
    let principal = Principal::new(&claims.caller, Credential::Token, groups)
        .with_header("x-webhook-auth-issuer", Some(&claims.issuer))
        .with_header("x-webhook-auth-audience", Some(&audience.as_written))
        .with_header("x-webhook-auth-subject-uid", claims.subject_uid.as_deref())
        .with_header("x-webhook-auth-token-id", claims.caller.token_id.as_deref())
        .with_header("x-webhook-auth-configuration", configuration);
    Arc::new(principal)
}

fn check_time(claims: &Claims, now: SystemTime, trail: &mut Trail) -> Result<(), Refusal> {
    let now = now
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64();
    let (earliest, latest) = (now - LEEWAY_SECONDS, now + LEEWAY_SECONDS);
    trail.require(claims.expires >= earliest, Reason::Expired, || {
        (format!("after {}", date(earliest)), date(claims.expires))
    })?;
    trail.require(claims.not_before <= latest, Reason::NotYetValid, || {
        (format!("before {}", date(latest)), date(claims.not_before))
    })
}

/// The audience comes from the configuration and the path, never from `Host` or SNI, which a caller chooses.
pub(crate) fn check_audience<'t>(
    call: &Routed<'_>,
    audiences: &'t [TokenAudience],
    trail: &mut Trail,
) -> Result<&'t TokenAudience, Refusal> {
    let (listed, origins) = (&call.route().audiences, &call.config.origins);
    let is_ours = |audience: &Audience| match listed {
        Some(listed) => listed.contains(audience),
        None => origins
            .iter()
            .any(|origin| audience.is_at(origin, &call.path)),
    };
    let found = audiences.iter().find(|audience| is_ours(&audience.parsed));
    trail.find(found, Reason::WrongAudience, || {
        let expected = match listed {
            Some(listed) => any_of(listed),
            None => any_of(
                origins
                    .iter()
                    .map(|origin| format!("{origin}{}", call.path)),
            ),
        };
        (
            expected,
            any_of(audiences.iter().map(|audience| &audience.as_written)),
        )
    })
}

/// Gives the `KIND/NAME` of the one webhook configuration that the token is bound to.
pub(crate) fn check_binding<'t>(
    call: &Routed<'_>,
    bindings: &'t [(Binding, String)],
    trail: &mut Trail,
) -> Result<&'t str, Refusal> {
    let required = call.route().binding;
    let bound = match bindings {
        [(kind, configuration)] => {
            let has_name = !configuration.ends_with('/');
            let is_of_kind = required.is_none_or(|required| required == *kind);
            (has_name && is_of_kind).then_some(configuration.as_str())
        }
        _ => None,
    };
    trail.find(bound, Reason::WrongBinding, || {
        let kind = required.map_or("validating or mutating", Binding::as_str);
        let names: Vec<_> = bindings.iter().map(|(_, name)| name).collect();
        (format!("one {kind} configuration"), format!("{names:?}"))
    })
}

pub(crate) fn check_configuration(
    call: &Routed<'_>,
    configuration: &str,
    trail: &mut Trail,
) -> Result<(), Refusal> {
    let allowed = call.route().configurations.as_deref();
    trail.allow(allowed, configuration, Reason::ConfigurationNotAllowed)
}

fn date(seconds: f64) -> String {
    const YEAR_10000: f64 = 253_402_300_800.0;
    if !(0.0..YEAR_10000).contains(&seconds) {
        return format!("{seconds:e} seconds from 1970");
    }
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds as u64)).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::World;

    #[test]
    fn a_token_works_from_a_minute_before_its_start_to_a_minute_after_its_end() {
        let mut world = World::new(json!({}));
        let start = world.now.duration_since(UNIX_EPOCH).unwrap().as_secs();
        let call = world.call_with_token("*", |claims| {
            for (claim, time) in [("iat", start), ("nbf", start), ("exp", start + 600)] {
                claims[claim] = json!(time);
            }
        });
        for (time, refusal) in [
            (start - 61, Some(Reason::NotYetValid)),
            (start - 60, None),
            (start + 660, None),
            (start + 661, Some(Reason::Expired)),
        ] {
            world.now = UNIX_EPOCH + Duration::from_secs(time);
            assert_eq!(world.refusal(&call), refusal, "at {time}");
        }
    }

    #[test]
    fn a_remembered_token_ends_with_its_stale_keys() {
        let mut world = World::new(json!({"limits": {"maxKeyAge": "1m"}}));
        let call = world.call_with_token("*", |_| {});
        assert_eq!(world.refusal(&call), None);
        world.now += Duration::from_secs(61);
        assert_eq!(world.refusal(&call), Some(Reason::KeysUnavailable));
    }

    #[test]
    fn each_rule_has_its_own_reason() {
        let route = json!({"path": "/validate", "configurations": ["validating/demo"]});
        let world = World::new(json!({"routes": [route]}));
        let bound = "/kubernetes.io/validatingwebhookconfiguration";
        for (pointer, value, reason) in [
            (
                "/aud",
                json!("https://other.svc/validate"),
                Reason::WrongAudience,
            ),
            (
                "/kubernetes.io/attestations",
                Value::Null,
                Reason::NotAttested,
            ),
            (bound, Value::Null, Reason::WrongBinding),
            (
                bound,
                json!({"name": "other"}),
                Reason::ConfigurationNotAllowed,
            ),
        ] {
            let call =
                world.call_with_token("*", |claims| *claims.pointer_mut(pointer).unwrap() = value);
            assert_eq!(world.refusal(&call), Some(reason));
        }
    }
}
