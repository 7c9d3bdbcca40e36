//! The third stage: the body's size, its grammar, and its API groups against the caller's.

use bytes::Bytes;
use webhook_auth_proxy_config::RouteType;

use crate::{
    credential::Authenticated,
    forward::{Forward, ForwardHead},
    principal::{ApiGroups, Principal},
    reason::Reason,
    review::{Depth, Scanner, scope},
    trail::{Refusal, Trail, any_of},
};

/// A call whose body is arriving. It keeps each piece that it has scanned.
pub struct Reviewing<'a> {
    head: ForwardHead<'a>,
    /// `None` for a probe, which has no body.
    scanner: Option<Scanner>,
    expected: &'static str,
    unless_conversion: Option<Refusal>,
    max_size: usize,
    size: u64,
    pieces: Vec<Bytes>,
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
        let reviewing = Reviewing {
            head: self.head,
            scanner,
            expected,
            unless_conversion: self.unless_conversion,
            max_size,
            size: 0,
            pieces: Vec::new(),
        };
        reviewing.check_size(length.unwrap_or(0))?;
        Ok(reviewing)
    }
}

impl<'a> Reviewing<'a> {
    pub fn max_size(&self) -> usize {
        self.max_size
    }

    /// Refuses a body that is known to have at least `size` bytes, before memory is spent on it.
    pub fn check_size(&self, size: u64) -> Result<(), Refusal> {
        if size <= self.max_size as u64 {
            return Ok(());
        }
        let expected = format!("at most {} bytes", self.max_size);
        Err(Refusal::new(
            Reason::BodyTooLarge,
            expected,
            format!("{size} or more"),
        ))
    }

    /// Takes the body's next bytes. A refusal ends the stage.
    pub fn feed(&mut self, piece: Bytes) -> Result<(), Refusal> {
        self.size += piece.len() as u64;
        self.check_size(self.size)?;
        if let Some(Err(why)) = self.scanner.as_mut().map(|scanner| scanner.feed(&piece)) {
            let malformed = || Refusal::new(Reason::MalformedReview, self.expected, why);
            return Err(self.unless_conversion.clone().unwrap_or_else(malformed));
        }
        self.pieces.push(piece);
        Ok(())
    }

    pub fn finish(self, trail: &mut Trail) -> Result<Forward<'a>, Refusal> {
        self.check_size(self.size)?;
        if let Some(scanner) = self.scanner {
            let scanned = trail.parse(scanner.finish(), Reason::MalformedReview, self.expected);
            let mut review =
                scanned.map_err(|malformed| self.unless_conversion.unwrap_or(malformed))?;
            trail.review_uid = review.request.uid.take();
            if let Some(ApiGroups::Named(groups)) = self.head.principal().map(Principal::groups) {
                let foreign_kinds = &self.head.config().subresource_kinds;
                scope::check(&review.request, groups, foreign_kinds, trail)?;
            }
        }
        Ok(Forward::checked(self.head, self.pieces))
    }
}

#[cfg(test)]
mod tests {
    use http::request::Parts;
    use serde_json::json;
    use webhook_auth_proxy_sandbox::review;

    use super::*;
    use crate::{
        ForwardBody,
        testing::{World, request},
    };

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
            ForwardBody::Unchecked => panic!("a checked call has a checked body"),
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
