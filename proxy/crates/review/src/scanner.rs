use super::{Depth, Review, ReviewKind, ScanError, json::Parser, reader::ReviewReader};

/// Checks a review as its bytes arrive, in constant memory. Where the pieces are cut makes no difference.
pub struct Scanner {
    parser: Parser,
    reader: ReviewReader,
    error: Option<ScanError>,
}

impl Scanner {
    pub fn admission(depth: Depth) -> Self {
        Self::new(Some(ReviewKind::Admission), depth)
    }

    pub fn conversion() -> Self {
        Self::new(Some(ReviewKind::Conversion), Depth::Envelope)
    }

    /// Takes whichever review the body's `kind` names, under that kind's rules.
    pub fn either(depth: Depth) -> Self {
        Self::new(None, depth)
    }

    fn new(expected: Option<ReviewKind>, depth: Depth) -> Self {
        Self {
            parser: Parser::default(),
            reader: ReviewReader::new(expected, depth),
            error: None,
        }
    }

    /// After an error, every later call returns the same one.
    pub fn feed(&mut self, piece: &[u8]) -> Result<(), ScanError> {
        if self.error.is_none() {
            self.error = self.parser.feed(piece, &mut self.reader).err();
        }
        self.error.map_or(Ok(()), Err)
    }

    /// Whether the document's last brace has been seen. Only whitespace may follow, and `finish` may still refuse.
    pub fn is_closed(&self) -> bool {
        self.parser.is_closed()
    }

    /// An AdmissionReview's `apiVersion` and `uid`, if both came before the end or the error: all that a denial must echo.
    pub fn uid(&self) -> Option<(&'static str, &str)> {
        self.reader.uid()
    }

    pub fn finish(self) -> Result<Review, ScanError> {
        match self.error {
            Some(error) => Err(error),
            None if !self.is_closed() => Err(ScanError::Truncated),
            None => self.reader.finish(),
        }
    }

    /// Feeds a whole body, and finishes.
    pub fn scan(mut self, body: &[u8]) -> Result<Review, ScanError> {
        self.feed(body)?;
        self.finish()
    }
}

impl Review {
    /// Scans a whole AdmissionReview.
    pub fn skim(body: &[u8], depth: Depth) -> Result<Self, ScanError> {
        Scanner::admission(depth).scan(body)
    }
}

/// [`Scanner::uid`] for the start of a body.
pub fn peek(start: &[u8]) -> Option<(String, String)> {
    let mut scanner = Scanner::admission(Depth::Envelope);
    // What came before an error still counts.
    let _ = scanner.feed(start);
    let (api_version, uid) = scanner.uid()?;
    Some((api_version.into(), uid.into()))
}
