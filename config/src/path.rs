//! Paths and audiences, in the one form in which they are compared.

use std::{borrow::Cow, fmt};

/// Why a path could mean one thing to the proxy and another to the webhook.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadPath {
    #[error("does not start with /")]
    Relative,
    #[error("has a % that is not followed by two hex digits")]
    BrokenEscape,
    #[error("has an encoded slash")]
    EncodedSlash,
    #[error("has two slashes in a row")]
    EmptySegment,
    #[error("has a . or .. segment")]
    DotSegment,
    #[error("has a backslash, a control character or bytes that are not UTF-8")]
    ForbiddenCharacter,
}

/// Percent-decodes a path as a webhook will, refusing any that a server might rewrite before routing.
pub fn decode_path(raw: &str) -> Result<Cow<'_, str>, BadPath> {
    if !raw.starts_with('/') {
        return Err(BadPath::Relative);
    }
    for escape in raw.split('%').skip(1) {
        match escape.as_bytes() {
            [b'2', b'f' | b'F', ..] => return Err(BadPath::EncodedSlash),
            [high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {}
            _ => return Err(BadPath::BrokenEscape),
        }
    }
    let path = percent_encoding::percent_decode_str(raw)
        .decode_utf8()
        .or(Err(BadPath::ForbiddenCharacter))?;
    // Node reads a backslash as a slash.
    if path.contains(|c: char| c == '\\' || c.is_control()) {
        return Err(BadPath::ForbiddenCharacter);
    }
    if path.contains("//") {
        return Err(BadPath::EmptySegment);
    }
    if bare_segments(&path).any(|segment| segment == "." || segment == "..") {
        return Err(BadPath::DotSegment);
    }
    Ok(path)
}

/// Java servers drop `;parameters` from a segment.
pub(crate) fn bare_segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/')
        .filter_map(|segment| segment.split(';').next())
        .filter(|segment| !segment.is_empty())
}

pub(crate) fn without_final_slash(path: &str) -> &str {
    path.strip_suffix('/').unwrap_or(path)
}

/// An audience. Two are equal when they differ only by `:443` or a final slash.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Audience {
    pub(crate) origin: String,
    pub(crate) path: String,
}

impl Audience {
    /// Text that is not an https URL is kept whole, and equals only itself.
    pub fn new(text: &str) -> Self {
        let Some(rest) = text.strip_prefix("https://") else {
            return Self {
                origin: text.to_owned(),
                path: String::new(),
            };
        };
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let path = match decode_path(path) {
            Ok(decoded) => without_final_slash(&decoded).to_owned(),
            Err(_) => without_final_slash(path).to_owned(),
        };
        Self {
            origin: format!("https://{}", host.strip_suffix(":443").unwrap_or(host)),
            path,
        }
    }

    /// Whether this is `origin` followed by any path.
    pub fn is_under(&self, origin: &Audience) -> bool {
        self.origin == origin.origin
    }

    /// Whether this is `origin` followed by the decoded `path`.
    pub fn is_at(&self, origin: &Audience, path: &str) -> bool {
        self.origin == origin.origin && self.path == without_final_slash(path)
    }
}

impl fmt::Display for Audience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.path)
    }
}
