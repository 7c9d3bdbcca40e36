use super::limits::{MAX_DEPTH, MAX_TEXT, MAX_UNKNOWN_KEYS};

/// Why a body is not a review. It quotes nothing from the body, which may hold a Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScanError {
    #[error("invalid JSON after {offset} bytes")]
    Syntax { offset: u64 },
    #[error("JSON that ends too soon")]
    Truncated,
    #[error("JSON nested over {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("JSON that is not an object")]
    NotAnObject,
    #[error("a value of the wrong type for `{0}`")]
    WrongType(&'static str),
    #[error("`{0}` twice")]
    RepeatedKey(&'static str),
    #[error("a key twice")]
    RepeatedUnknownKey,
    #[error("a key that Go would read as `{0}`")]
    FoldedKey(&'static str),
    #[error("over {MAX_UNKNOWN_KEYS} unknown keys in one object")]
    TooManyKeys,
    #[error("a key that does not belong in a ConversionReview")]
    ForeignKey,
    #[error("a key or a name of over {MAX_TEXT} bytes")]
    TextTooLong,
    #[error("a key or a name that is not valid Unicode")]
    NotUnicode,
    #[error("another kind, or none")]
    WrongKind,
    #[error("another apiVersion, or none")]
    WrongApiVersion,
    #[error("a review with no request")]
    NoRequest,
}
