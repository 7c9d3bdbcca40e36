//! A body that goes to the webhook while it is being checked.
//!
//! Its end is held back, from the piece with the document's last brace, until all is checked. So the webhook
//! never has a whole JSON value of a review that is refused.

use bytes::Bytes;

use crate::{
    body_check::BodyCheck,
    trail::{Refusal, Trail},
};

pub struct Streaming {
    /// `None` once it has been finished.
    check: Option<BodyCheck>,
    end: Vec<u8>,
}

impl Streaming {
    pub(crate) fn new(check: BodyCheck) -> Self {
        Self {
            check: Some(check),
            end: Vec::new(),
        }
    }

    /// Takes the body's next bytes, and gives those that may go on.
    pub fn feed(&mut self, piece: Bytes) -> Result<Bytes, Refusal> {
        let Some(check) = &mut self.check else {
            return Ok(Bytes::new());
        };
        let verdict = check.feed(&piece);
        if verdict.is_ok() && !check.is_closed() {
            return Ok(piece);
        }
        self.end.extend_from_slice(&piece);
        verdict.map(|()| Bytes::new())
    }

    /// Whether all that is still to come will be held back. An API server sends one more line break at most.
    pub fn is_holding(&self) -> bool {
        !self.end.is_empty()
    }

    /// Gives the end of a body that has passed.
    pub fn finish(&mut self, trail: &mut Trail) -> Result<Bytes, Refusal> {
        let Some(check) = self.check.take() else {
            return Ok(Bytes::new());
        };
        check.finish(trail)?;
        Ok(std::mem::take(&mut self.end).into())
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;
    use webhook_auth_proxy_review::{Depth, Scanner};
    use webhook_auth_proxy_sandbox::review;

    use super::*;

    /// What the webhook would get of `body`, sent in pieces of `size`, and whether it passed.
    fn released(body: &str, size: usize) -> (Vec<u8>, bool) {
        let check = BodyCheck::new(
            Some(Scanner::admission(Depth::Envelope)),
            "a review",
            usize::MAX,
        );
        let (mut streaming, mut released) = (Streaming::new(check), Vec::new());
        // Refusals are ignored on purpose: nothing may come out after one.
        for piece in body.as_bytes().chunks(size) {
            released.extend(
                streaming
                    .feed(Bytes::copy_from_slice(piece))
                    .unwrap_or_default(),
            );
        }
        let end = streaming.finish(&mut Trail::default());
        released.extend(end.iter().flatten());
        (released, end.is_ok())
    }

    #[test]
    fn a_review_that_passes_comes_out_whole_wherever_it_is_cut() {
        let body = format!(" {}\n ", review("apps", "Deployment"));
        for size in 1..=body.len() {
            assert_eq!(released(&body, size), (body.clone().into_bytes(), true));
        }
    }

    #[test]
    fn no_refused_review_comes_out_as_a_json_value() {
        let good = review("apps", "Deployment").to_string();
        for body in [
            format!("{good}x"),
            format!("{good} {good}"),
            good.replace("AdmissionReview", "Other"),
            good.replace(r#""dryRun":false"#, r#""uid":"again""#),
            "17 ".to_owned(),
        ] {
            for size in 1..=body.len() {
                let (released, has_passed) = released(&body, size);
                let mut values =
                    serde_json::Deserializer::from_slice(&released).into_iter::<IgnoredAny>();
                assert!(
                    !has_passed && !matches!(values.next(), Some(Ok(_))),
                    "{body} by {size}"
                );
            }
        }
    }
}
