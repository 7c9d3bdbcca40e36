//! A call that an API server has sent through its own aggregation layer.
//!
//! The front-proxy certificate proves only that an API server passed the call on: a cluster admin who posts
//! to the same path arrives with it too. Who called is in `X-Remote-User`, which that server always writes itself.

use std::sync::Arc;

use http::{HeaderName, request::Parts};
use webhook_auth_proxy_config::{Aggregator, AggregatorCaller};

use super::{
    Trust,
    peer::{FrontProxy, PeerCertificate},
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
    let front_proxy = check_front_proxy(peer, trust, trail)?;
    let user = remote_user(call.head, trail)?;
    let caller = Arc::new(Caller {
        subject: user.to_owned(),
        token_id: None,
        expires: front_proxy.expires,
    });
    trail.caller = Some(Arc::clone(&caller));
    let groups = ApiGroups::listed(&check_user(call, settings, user, trail)?.api_groups);
    Ok(Arc::new(Principal::new(&caller, "aggregator", groups)))
}

pub(crate) fn check_front_proxy(
    peer: &PeerCertificate,
    trust: &Trust<'_>,
    trail: &mut Trail,
) -> Result<Arc<Caller>, Refusal> {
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
    Ok(Arc::clone(&verified.caller))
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
