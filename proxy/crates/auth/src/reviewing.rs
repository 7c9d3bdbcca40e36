//! The third stage: the body's size, its grammar, and its API groups against the caller's.

use bytes::Bytes;
use webhook_auth_proxy_config::{Mode, RouteType};
use webhook_auth_proxy_review::{Depth, Scanner};

use crate::{
    body_check::BodyCheck,
    credential::Authenticated,
    forward::{Forward, ForwardBody, ForwardHead},
    principal::{ApiGroups, Principal},
    reason::Reason,
    scope,
    streaming::Streaming,
    trail::{Refusal, Trail, any_of},
};

/// A call whose body is arriving. It keeps each piece that it has scanned.
pub struct Reviewing<'a> {
    head: ForwardHead<'a>,
    check: BodyCheck,
    pieces: Vec<Bytes>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "it is matched at once, and never stored"
)]
pub enum Plan<'a> {
    CheckFirst(Reviewing<'a>),
    Stream(Forward<'a>),
}

impl<'a> Authenticated<'a> {
    /// `length` is the body's, if the request declares it.
    pub fn review(self, length: Option<u64>, trail: &mut Trail) -> Result<Reviewing<'a>, Refusal> {
        let limits = &self.head.config().limits;
        let (scanner, expected, max_size) =
            match (self.route.kind, self.principal().map(Principal::groups)) {
                (RouteType::Probe, _) => {
                    let is_empty = length == Some(0);
                    let received = if is_empty { "no body" } else { "a body" };
                    trail.require(is_empty, Reason::BodyTooLarge, || ("no body", received))?;
                    (None, "no body", 0)
                }
                // Only kube-apiserver converts, so a conversion's groups are not read.
                (RouteType::Conversion, Some(ApiGroups::Named(groups))) => {
                    let received = "a conversion, which needs *";
                    return Err(Refusal::new(
                        Reason::GroupNotAttested,
                        any_of(groups),
                        received,
                    ));
                }
                // With no principal, nothing else is ever taken.
                (RouteType::Conversion, _) | (_, None) => (
                    Some(Scanner::conversion()),
                    "a ConversionReview",
                    limits.max_conversion_size,
                ),
                (RouteType::Admission, Some(ApiGroups::Named(_))) => (
                    Some(Scanner::admission(Depth::Objects)),
                    "an AdmissionReview",
                    limits.max_body_size,
                ),
                (RouteType::Admission, Some(ApiGroups::Any)) if self.route.also_conversion => (
                    Some(Scanner::either(Depth::Envelope)),
                    "a review of either kind",
                    limits.max_body_size,
                ),
                (RouteType::Admission, Some(ApiGroups::Any)) => (
                    Some(Scanner::admission(Depth::Envelope)),
                    "an AdmissionReview",
                    limits.max_body_size,
                ),
            };
        let mut check = BodyCheck::new(scanner, expected, max_size);
        check.unless_conversion = self.unless_conversion;
        check.check_size(length.unwrap_or(0))?;
        Ok(Reviewing {
            head: self.head,
            check,
            pieces: Vec::new(),
        })
    }
}

impl<'a> Reviewing<'a> {
    /// For a large body. Nothing in a review can be out of bounds for a caller that may send any group,
    /// so its body need not be held. Any other is checked before the webhook sees a byte of it.
    pub fn stream_if_safe(self) -> Plan<'a> {
        let may_send_any = matches!(
            self.head.principal().map(Principal::groups),
            Some(ApiGroups::Any)
        );
        // `observe` forwards what it would refuse too, and must know before it sends the head which this is.
        let is_enforcing = self.head.config().mode == Mode::Enforce;
        if !may_send_any || !is_enforcing || !self.pieces.is_empty() {
            return Plan::CheckFirst(self);
        }
        let streaming = Streaming::new(self.check);
        Plan::Stream(Forward::checked(
            self.head,
            ForwardBody::Streaming(Box::new(streaming)),
        ))
    }

    pub fn max_size(&self) -> usize {
        self.check.max_size
    }

    /// Refuses a body that is known to have at least `size` bytes, before memory is spent on it.
    pub fn check_size(&self, size: u64) -> Result<(), Refusal> {
        self.check.check_size(size)
    }

    /// Takes the body's next bytes. A refusal ends the stage.
    pub fn feed(&mut self, piece: Bytes) -> Result<(), Refusal> {
        self.check.feed(&piece)?;
        self.pieces.push(piece);
        Ok(())
    }

    pub fn finish(self, trail: &mut Trail) -> Result<Forward<'a>, Refusal> {
        if let Some(review) = self.check.finish(trail)?
            && let Some(ApiGroups::Named(groups)) = self.head.principal().map(Principal::groups)
        {
            scope::check(
                &review.request,
                groups,
                &self.head.config().subresource_kinds,
                trail,
            )?;
        }
        Ok(Forward::checked(
            self.head,
            ForwardBody::Checked(self.pieces),
        ))
    }
}

#[cfg(test)]
mod tests {
    use http::request::Parts;
    use serde_json::json;
    use webhook_auth_proxy_sandbox::review;

    use super::*;
    use crate::testing::{World, request};

    /// Feeds `body` in small pieces, with no declared length, and gives what the webhook would get.
    fn forwarded(world: &World, head: &Parts, body: &str) -> Result<Vec<u8>, Reason> {
        let trail = &mut Trail::default();
        let finished = world
            .authenticate(head)?
            .review(None, trail)
            .and_then(|mut review| {
                for piece in body.as_bytes().chunks(7) {
                    review.feed(Bytes::copy_from_slice(piece))?;
                }
                review.finish(trail)
            });
        match finished.map_err(|refusal| refusal.reason)?.into_parts().1 {
            ForwardBody::Checked(pieces) => Ok(pieces.concat()),
            _ => panic!("a checked call has a checked body"),
        }
    }

    #[test]
    fn the_proof_holds_the_bytes_that_were_checked() {
        let (world, body) = (
            World::new(json!({})),
            review("apps", "Deployment").to_string(),
        );
        let with_group = |group| forwarded(&world, &world.call_with_token(group, |_| {}), &body);
        assert_eq!(with_group("*").unwrap(), body.as_bytes());
        assert_eq!(with_group("apps").unwrap(), body.as_bytes());
        assert_eq!(with_group("batch"), Err(Reason::GroupNotAttested));
    }

    #[test]
    fn a_body_may_reach_its_limit_and_not_pass_it() {
        let body = review("apps", "Deployment").to_string();
        let world = World::new(json!({"limits": {"maxBodySize": body.len()}}));
        let call = world.call_with_token("*", |_| {});
        assert!(forwarded(&world, &call, &body).is_ok());
        assert_eq!(
            forwarded(&world, &call, &format!("{body} ")),
            Err(Reason::BodyTooLarge)
        );
    }

    #[test]
    fn no_open_route_takes_an_admission_review() {
        let (world, body) = (
            World::new(json!({})),
            review("apps", "Deployment").to_string(),
        );
        let conversion = forwarded(&world, &request("POST", "/convert", &[]), &body);
        assert_eq!(conversion, Err(Reason::MalformedReview));
        let probe = forwarded(&world, &request("GET", "/healthz", &[]), &body);
        assert_eq!(probe, Err(Reason::BodyTooLarge));
    }

    #[test]
    fn an_ignored_refusal_gives_no_proof() {
        let (world, trail) = (World::new(json!({})), &mut Trail::default());
        let call = world.call_with_token("*", |_| {});
        let mut reviewing = world
            .authenticate(&call)
            .unwrap()
            .review(None, trail)
            .unwrap();
        reviewing
            .feed(review("apps", "Deployment").to_string().into())
            .unwrap();
        assert!(reviewing.feed("x".into()).is_err());
        assert!(reviewing.finish(trail).is_err());
    }
}
