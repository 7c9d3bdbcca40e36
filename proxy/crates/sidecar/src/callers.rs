//! Who has been accepted, and which rightful callers are locked out now.
//!
//! Only a caller with a real credential gets an entry, so no flood of impostors can overwrite one.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc, time::SystemTime};

use http::StatusCode;
use webhook_auth_proxy_auth::{Reason, Trail, lock::Lock};
use webhook_auth_proxy_pki::Presented;
use webhook_auth_proxy_status::{self as status, Credential, Time, Validity};

/// For each list. A cluster has a few API servers, each with a credential or two. The stalest entry gives way.
const MAX_ENTRIES: usize = 64;

#[derive(Default)]
pub(crate) struct Callers(Lock<Lists>);

#[derive(Default)]
struct Lists {
    accepted: Vec<Accepted>,
    locked_out: Vec<status::Lockout>,
}

/// One name at one address, so that each API server's renewal shows by itself.
struct Accepted {
    peer: IpAddr,
    credential: Credential,
    subject: String,
    certificate: Option<Arc<Presented>>,
    ca: Option<Validity>,
    routes: BTreeSet<Arc<str>>,
    at: SystemTime,
}

impl Callers {
    pub(crate) fn saw_accepted(
        &self,
        route: &Arc<str>,
        peer: IpAddr,
        trail: &Trail,
        now: SystemTime,
    ) {
        let (Some(credential), Some(subject)) = (trail.evidence.credential, trail.subject()) else {
            return;
        };
        let mut lists = self.0.lock();
        lists.locked_out.retain(|lockout| {
            lockout.latest.peer != peer || !lockout.is_ended_by(route, credential)
        });

        let known = lists.accepted.iter().position(|known| {
            known.peer == peer && known.credential == credential && known.subject == subject
        });
        let index = known.unwrap_or_else(|| {
            make_room(&mut lists.accepted, |known| known.at);
            lists.accepted.push(Accepted {
                peer,
                credential,
                subject: subject.to_owned(),
                certificate: None,
                ca: None,
                routes: BTreeSet::new(),
                at: now,
            });
            lists.accepted.len() - 1
        });
        let entry = &mut lists.accepted[index];
        entry.at = now;
        entry.certificate.clone_from(&trail.evidence.certificate);
        entry.ca = trail.evidence.ca;
        if !entry.routes.contains(route) {
            entry.routes.insert(Arc::clone(route));
        }
    }

    pub(crate) fn saw_refused(
        &self,
        route: &str,
        reason: Reason,
        refused: &status::Refused,
        trail: &Trail,
    ) {
        let Some(credential) = trail.evidence.credential else {
            return;
        };
        if !is_about_the_credential(reason) {
            return;
        }
        let mut lists = self.0.lock();
        let was_accepted = |known: &Accepted| {
            // A caller that some routes allow is no rightful caller of the others.
            let may_call = reason.status() != StatusCode::FORBIDDEN || known.routes.contains(route);
            may_call && known.is_behind(trail, refused.peer)
        };
        if !trail.evidence.is_only_out_of_date && !lists.accepted.iter().any(was_accepted) {
            return;
        }

        let is_same = |lockout: &status::Lockout| {
            lockout.route == route && lockout.latest.peer == refused.peer
        };
        let earlier = lists.locked_out.iter().position(is_same);
        let earlier = earlier.map(|index| lists.locked_out.remove(index).latest);
        make_room(&mut lists.locked_out, |lockout| lockout.latest.last_seen.0);
        lists.locked_out.push(status::Lockout {
            route: route.to_owned(),
            credential,
            latest: refused.clone().after(earlier.as_ref()),
        });
    }

    /// Forgets what it knows of other routes.
    pub(crate) fn keep_only(&self, routes: &BTreeSet<&str>) {
        for known in &mut self.0.lock().accepted {
            known.routes.retain(|route| routes.contains(&**route));
        }
    }

    pub(crate) fn has_accepted(&self, peer: IpAddr) -> bool {
        let lists = self.0.lock();
        lists.accepted.iter().any(|known| known.peer == peer)
    }

    pub(crate) fn accepted(&self) -> Vec<status::Caller> {
        let lists = self.0.lock();
        let shown = lists.accepted.iter().map(|known| status::Caller {
            peer: known.peer,
            credential: known.credential,
            last_accepted: Time(known.at),
            certificate: known.certificate.as_ref().map(|shown| shown.validity),
            ca: known.ca,
        });
        shown.collect()
    }

    pub(crate) fn locked_out(&self) -> Vec<status::Lockout> {
        self.0.lock().locked_out.clone()
    }
}

impl Accepted {
    /// Whether this caller made the refused call.
    fn is_behind(&self, trail: &Trail, peer: IpAddr) -> bool {
        match (&self.certificate, &trail.evidence.certificate) {
            // Through the aggregator, every user arrives with the one certificate.
            (Some(known), Some(shown)) => {
                known.fingerprint == shown.fingerprint
                    && trail.subject().is_none_or(|name| name == self.subject)
            }
            // Any webhook that is sent a token can replay it, but not from the API server's address.
            (None, None) => self.peer == peer && trail.subject() == Some(&self.subject),
            _ => false,
        }
    }
}

/// The other refusals fail one request, and the next may pass.
fn is_about_the_credential(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::MissingToken
            | Reason::UntrustedCertificate
            | Reason::KeysUnavailable
            | Reason::Expired
            | Reason::NotYetValid
            | Reason::WrongAudience
            | Reason::NotAttested
            | Reason::WrongBinding
            | Reason::IssuerNotAllowed
            | Reason::SubjectNotAllowed
            | Reason::ConfigurationNotAllowed
    )
}

fn make_room<T>(entries: &mut Vec<T>, last_seen: impl Fn(&T) -> SystemTime) {
    if entries.len() >= MAX_ENTRIES {
        entries.sort_by_key(last_seen);
        entries.remove(0);
    }
}
