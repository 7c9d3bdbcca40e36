//! A call that an API server has sent through its own aggregation layer.
//!
//! The front-proxy certificate proves only that an API server passed the call on: a cluster admin who posts
//! to the same path arrives with it too. Who called is in `X-Remote-User`, which that server always writes itself.

use std::sync::Arc;

use http::{HeaderName, request::Parts};
use webhook_auth_proxy_config::{Aggregator, AggregatorCaller};
use webhook_auth_proxy_status::Credential;

use super::{
    peer::{FrontProxy, PeerCertificate, Verified},
    trust::Trust,
};
use crate::{
    principal::{ApiGroups, Caller, Principal},
    reason::Reason,
    route::Routed,
    trail::{Refusal, Trail, any_of},
};

static REMOTE_USER: HeaderName = HeaderName::from_static("x-remote-user");

pub(super) fn authenticate(
    call: &Routed<'_>,
    settings: &Aggregator,
    peer: &PeerCertificate,
    trust: &Trust<'_>,
    trail: &mut Trail,
) -> Result<Arc<Principal>, Refusal> {
    let front_proxy = verify_front_proxy(peer, trust, trail)?;
    let user = remote_user(call.head, trail)?;
    let mut latest = front_proxy.latest_user.lock();
    let known = latest
        .as_ref()
        .filter(|known| known.caller().subject == user);
    let caller = match known {
        Some(known) => Arc::clone(known.caller()),
        None => Arc::new(Caller {
            subject: user.to_owned(),
            token_id: None,
            expires: front_proxy.caller.expires,
        }),
    };
    trail.caller = Some(Arc::clone(&caller));
    let groups = ApiGroups::listed(&check_user(call, settings, user, trail)?.api_groups);
    // A reload may have changed the user's groups.
    if let Some(known) = known.filter(|known| *known.groups() == groups) {
        return Ok(Arc::clone(known));
    }
    let principal = Arc::new(Principal::new(&caller, Credential::Aggregator, groups));
    Ok(Arc::clone(latest.insert(principal)))
}

pub(crate) fn check_front_proxy(
    peer: &PeerCertificate,
    trust: &Trust<'_>,
    trail: &mut Trail,
) -> Result<Arc<Caller>, Refusal> {
    verify_front_proxy(peer, trust, trail).map(|verified| Arc::clone(&verified.caller))
}

fn verify_front_proxy(
    peer: &PeerCertificate,
    trust: &Trust<'_>,
    trail: &mut Trail,
) -> Result<Arc<Verified>, Refusal> {
    const EXPECTED: &str = "the API server's front-proxy certificate";
    if !peer.is_present() {
        return Err(Refusal::new(
            Reason::MissingToken,
            EXPECTED,
            "no certificate",
        ));
    }
    let Some(FrontProxy { ca, names }) = trust.front_proxy else {
        return Err(Refusal::new(
            Reason::KeysUnavailable,
            "the front-proxy CA",
            "none loaded so far",
        ));
    };
    // As in Kubernetes, a cluster that lists no names takes every certificate from that CA.
    let names = Some(names.as_slice()).filter(|names| !names.is_empty());
    let is_listed =
        |name: &str| names.is_none_or(|names| names.iter().any(|listed| listed == name));
    let verdict = peer.verify(Some(ca), trust.now, is_listed, &mut trail.evidence);
    let verified = trail.parse(verdict, Reason::UntrustedCertificate, EXPECTED)?;
    trail.allow(
        names,
        &verified.caller.subject,
        Reason::UntrustedCertificate,
    )?;
    Ok(verified)
}

fn remote_user<'h>(head: &'h Parts, trail: &mut Trail) -> Result<&'h str, Refusal> {
    let mut values = head.headers.get_all(&REMOTE_USER).iter();
    let user = match (values.next(), values.next()) {
        (None, _) => Err("none"),
        (Some(_), Some(_)) => Err("several"),
        (Some(value), None) => match str::from_utf8(value.as_bytes()) {
            Ok("") | Err(_) => Err("one that holds no name"),
            Ok(user) => Ok(user),
        },
    };
    trail.parse(user, Reason::MissingUser, "one X-Remote-User header")
}

pub(crate) fn check_user<'s>(
    call: &Routed<'_>,
    settings: &'s Aggregator,
    user: &str,
    trail: &mut Trail,
) -> Result<&'s AggregatorCaller, Refusal> {
    let listed = settings.callers.iter().find(|caller| caller.user == user);
    let caller = trail.find(listed, Reason::SubjectNotAllowed, || {
        (
            any_of(settings.callers.iter().map(|caller| &caller.user)),
            user,
        )
    })?;
    trail.allow(
        call.route().subjects.as_deref(),
        user,
        Reason::SubjectNotAllowed,
    )?;
    Ok(caller)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{World, request};

    fn world_with(callers: &[(&str, &str)]) -> World {
        let callers: Vec<_> = callers
            .iter()
            .map(|(user, group)| json!({"user": user, "apiGroups": [group]}))
            .collect();
        World::new(json!({"aggregator": {"group": "hook.example", "callers": callers}}))
    }

    /// The subject and the groups that the webhook would be told.
    fn identity(world: &World, user: &str) -> Result<String, Reason> {
        let headers = [("x-remote-user", user)];
        let call = request("POST", "/apis/hook.example/v1/validate", &headers);
        let authenticated = world.authenticate(&call)?;
        let values = authenticated
            .identity_headers()
            .filter(|(name, _)| {
                *name == "x-webhook-auth-subject" || *name == "x-webhook-auth-api-group"
            })
            .map(|(_, value)| value.to_str().unwrap());
        Ok(values.collect::<Vec<_>>().join(" "))
    }

    /// The clock stands still here, so the connection's verdict is reused throughout.
    #[test]
    fn a_connection_never_keeps_an_earlier_calls_user_or_groups() {
        let mut world = world_with(&[("first", "*"), ("second", "*")]);
        world.present(&world.ca.issue(&["front-proxy-client"]).unwrap().cert);
        for user in ["first", "first", "second", "first"] {
            assert_eq!(identity(&world, user), Ok(format!("{user} *")));
        }
        assert_eq!(identity(&world, "admin"), Err(Reason::SubjectNotAllowed));

        world.config = world_with(&[("first", "apps")]).config;
        assert_eq!(identity(&world, "first"), Ok("first apps".into()));
        world.config = world_with(&[("second", "*")]).config;
        assert_eq!(identity(&world, "first"), Err(Reason::SubjectNotAllowed));
    }
}
