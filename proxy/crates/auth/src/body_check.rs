//! The checks on a body that need no other part of the call: its size and its grammar.

use webhook_auth_proxy_review::{Review, Scanner};

use crate::{
    reason::Reason,
    trail::{Refusal, Trail},
};

pub(crate) struct BodyCheck {
    /// `None` for a probe, which has no body.
    scanner: Option<Scanner>,
    expected: &'static str,
    /// What a caller with no credential is told in place of `malformed_review`.
    pub(crate) unless_conversion: Option<Refusal>,
    pub(crate) max_size: usize,
    size: u64,
}

impl BodyCheck {
    pub(crate) fn new(scanner: Option<Scanner>, expected: &'static str, max_size: usize) -> Self {
        Self {
            scanner,
            expected,
            unless_conversion: None,
            max_size,
            size: 0,
        }
    }

    pub(crate) fn check_size(&self, size: u64) -> Result<(), Refusal> {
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

    /// After a refusal, every later step refuses too.
    pub(crate) fn feed(&mut self, piece: &[u8]) -> Result<(), Refusal> {
        self.size += piece.len() as u64;
        self.check_size(self.size)?;
        if let Some(Err(why)) = self.scanner.as_mut().map(|scanner| scanner.feed(piece)) {
            let malformed = || Refusal::new(Reason::MalformedReview, self.expected, why);
            return Err(self.unless_conversion.clone().unwrap_or_else(malformed));
        }
        Ok(())
    }

    /// Whether the bytes so far hold a whole JSON value.
    pub(crate) fn is_closed(&self) -> bool {
        self.scanner.as_ref().is_none_or(Scanner::is_closed)
    }

    pub(crate) fn finish(self, trail: &mut Trail) -> Result<Option<Review>, Refusal> {
        self.check_size(self.size)?;
        let Some(scanner) = self.scanner else {
            return Ok(None);
        };
        let scanned = trail.parse(scanner.finish(), Reason::MalformedReview, self.expected);
        let mut review =
            scanned.map_err(|malformed| self.unless_conversion.unwrap_or(malformed))?;
        trail.review_uid = review.request.uid.take();
        Ok(Some(review))
    }
}
