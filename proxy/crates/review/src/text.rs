//! Puts a key or a name together from its parts, and decodes it.

use std::borrow::Cow;

use super::{ScanError, limits::MAX_TEXT};

/// The longest way to write one byte is `\u0041`.
const MAX_WRITTEN: usize = 6 * MAX_TEXT;

/// Stays empty, and so allocates nothing, unless a text is cut in two.
#[derive(Default)]
pub(super) struct Parts(Vec<u8>);

impl Parts {
    /// Keeps just enough of a text that is too long to tell so at its end.
    pub(super) fn push(&mut self, part: &[u8]) {
        let room = MAX_WRITTEN + 1 - self.0.len();
        self.0.extend_from_slice(&part[..part.len().min(room)]);
    }

    /// The whole text, as it is written.
    pub(super) fn finish<'a>(&mut self, last_part: &'a [u8]) -> Cow<'a, [u8]> {
        if self.0.is_empty() {
            return last_part.into();
        }
        self.push(last_part);
        std::mem::take(&mut self.0).into()
    }
}

/// Refuses bytes that are not UTF-8, and lone surrogates. Go reads each as U+FFFD, and other decoders do otherwise.
pub(super) fn decode(written: &[u8]) -> Result<Cow<'_, str>, ScanError> {
    if written.len() > MAX_WRITTEN {
        return Err(ScanError::TextTooLong);
    }
    let text = if written.contains(&b'\\') {
        let quoted = [b"\"", written, b"\""].concat();
        serde_json::from_slice(&quoted).map(Cow::Owned).ok()
    } else {
        str::from_utf8(written).map(Cow::Borrowed).ok()
    };
    match text {
        None => Err(ScanError::NotUnicode),
        Some(text) if text.len() > MAX_TEXT => Err(ScanError::TextTooLong),
        Some(text) => Ok(text),
    }
}
