//! A client certificate from `clientCertificates`. It may send reviews for any API group.

use std::sync::Arc;

use webhook_auth_proxy_status::Credential;

use super::{peer::PeerCertificate, trust::Trust};
use crate::{
    principal::{ApiGroups, Principal},
    reason::Reason,
    route::Routed,
    trail::{Refusal, Trail},
};

pub(super) fn authenticate(
    call: &Routed<'_>,
    peer: &PeerCertificate,
    trust: &Trust<'_>,
    trail: &mut Trail,
) -> Result<Arc<Principal>, Refusal> {
    let missing = |expected, received| Err(Refusal::new(Reason::MissingToken, expected, received));
    let settings = match (&call.config.client_certificates, peer.is_present()) {
        (Some(settings), true) => settings,
        (Some(_), false) => {
            return missing("a bearer token or a client certificate", "no credential");
        }
        (None, false) => return missing("a bearer token", "no credential"),
        (None, true) => {
            let received = "a client certificate, but clientCertificates is not set";
            return missing("a bearer token", received);
        }
    };

    let is_listed = |name: &str| {
        let is_in = |list: &[String]| list.iter().any(|listed| listed == name);
        is_in(&settings.names) && call.route().subjects.as_deref().is_none_or(is_in)
    };
    let verdict = peer.verify(trust.client_ca, trust.now, is_listed, &mut trail.evidence);
    let verified = trail.parse(
        verdict,
        Reason::UntrustedCertificate,
        "a certificate from clientCertificates.caFile",
    )?;
    let caller = &verified.caller;
    trail.caller = Some(Arc::clone(caller));
    trail.allow(
        Some(&settings.names),
        &caller.subject,
        Reason::SubjectNotAllowed,
    )?;
    trail.allow(
        call.route().subjects.as_deref(),
        &caller.subject,
        Reason::SubjectNotAllowed,
    )?;

    let principal = || {
        Arc::new(Principal::new(
            caller,
            Credential::Certificate,
            ApiGroups::Any,
        ))
    };
    Ok(Arc::clone(verified.principal.get_or_init(principal)))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use serde_json::json;

    use super::*;
    use crate::testing::{World, request};

    fn world_with(name: &str) -> World {
        let settings = json!({"caFile": "ca.crt", "names": ["kube-apiserver"]});
        let mut world = World::new(json!({"clientCertificates": settings}));
        world.present(&world.ca.issue(&[name]).unwrap().cert);
        world
    }

    #[test]
    fn only_a_listed_name_passes() {
        let call = request("POST", "/validate", &[]);
        assert_eq!(world_with("kube-apiserver").refusal(&call), None);
        assert_eq!(
            world_with("kubelet").refusal(&call),
            Some(Reason::SubjectNotAllowed)
        );
    }

    #[test]
    fn a_verdict_does_not_outlive_a_move_of_the_clock() {
        let (mut world, call) = (
            world_with("kube-apiserver"),
            request("POST", "/validate", &[]),
        );
        let (today, millennium) = (world.now, Duration::from_secs(1000 * 365 * 24 * 3600));
        for outside_its_life in [today + 3 * millennium, UNIX_EPOCH] {
            world.now = today;
            assert_eq!(world.refusal(&call), None);
            world.now = outside_its_life;
            assert_eq!(world.refusal(&call), Some(Reason::UntrustedCertificate));
        }
    }
}
