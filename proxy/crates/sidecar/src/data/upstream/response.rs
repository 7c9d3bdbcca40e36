//! Reads the webhook's answer from bytes. There is no I/O here.

use std::{mem::MaybeUninit, time::Duration};

use bytes::{Buf, Bytes, BytesMut};
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, StatusCode,
    header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE},
};
use httparse::Status;

const MAX_HEADERS: usize = 100;
/// For the head, a chunk's size line, and a trailer.
const MAX_UNPARSED: usize = 256 << 10;

static KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("an answer that is not HTTP/1: {0}")]
    Head(#[from] httparse::Error),
    #[error("an answer whose headers are too large")]
    TooLarge,
    #[error("an answer whose length is unclear")]
    Framing,
}

/// An answer's head, without the headers that are only about the hop from the webhook.
pub(super) struct Head {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Remaining,
    pub reuse: Reuse,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reuse {
    Never,
    /// With the time for which the webhook says that it keeps an idle connection.
    Allowed(Option<Duration>),
}

impl Head {
    /// Takes the head off `buffer`, once it is all there.
    pub(super) fn parse(buffer: &mut BytesMut, method: &Method) -> Result<Option<Self>, Malformed> {
        loop {
            let mut room = [MaybeUninit::uninit(); MAX_HEADERS];
            let mut parsed = httparse::Response::new(&mut []);
            let parser = httparse::ParserConfig::default();
            let Status::Complete(size) =
                parser.parse_response_with_uninit_headers(&mut parsed, buffer, &mut room)?
            else {
                return wait_for_more(buffer).map(|()| None);
            };
            let head = Self::new(&parsed, method)?;
            buffer.advance(size);
            if !head.status.is_informational() {
                return Ok(Some(head));
            }
        }
    }

    fn new(parsed: &httparse::Response<'_, '_>, method: &Method) -> Result<Self, Malformed> {
        let status =
            StatusCode::from_u16(parsed.code.unwrap_or(0)).or(Err(httparse::Error::Status))?;
        let mut headers = HeaderMap::with_capacity(parsed.headers.len());
        let (mut length, mut is_chunked, mut idle_hint) = (None, None, None);
        let mut connection_options = Vec::new();
        for header in parsed.headers.iter() {
            let name = HeaderName::from_bytes(header.name.as_bytes())
                .or(Err(httparse::Error::HeaderName))?;
            let text = || str::from_utf8(header.value).unwrap_or_default();
            if name == CONTENT_LENGTH {
                let stated = text().parse::<u64>().or(Err(Malformed::Framing))?;
                if length
                    .replace(stated)
                    .is_some_and(|earlier| earlier != stated)
                {
                    return Err(Malformed::Framing);
                }
            } else if name == TRANSFER_ENCODING {
                is_chunked = Some(
                    list(text())
                        .last()
                        .is_some_and(|last| last.eq_ignore_ascii_case("chunked")),
                );
            } else if name == CONNECTION {
                connection_options.extend(list(text()));
            } else if name == KEEP_ALIVE {
                let seconds =
                    list(text()).find_map(|option| option.strip_prefix("timeout=")?.parse().ok());
                idle_hint = seconds.map(Duration::from_secs);
            } else if name != UPGRADE {
                headers.append(
                    name,
                    HeaderValue::from_bytes(header.value).or(Err(httparse::Error::HeaderValue))?,
                );
            }
        }
        for option in &connection_options {
            headers.remove(*option);
        }

        let has_body = method != Method::HEAD && !matches!(status.as_u16(), 204 | 304);
        let body = match (is_chunked, length) {
            _ if !has_body => Remaining::Bytes(0),
            (Some(true), _) => Remaining::ChunkSize,
            (None, Some(length)) => Remaining::Bytes(length),
            _ => Remaining::UntilClose,
        };
        if let Some(length) = length.filter(|_| method == Method::HEAD) {
            headers.insert(CONTENT_LENGTH, length.into());
        }
        let says = |word: &str| {
            connection_options
                .iter()
                .any(|option| option.eq_ignore_ascii_case(word))
        };
        let stays_open = if parsed.version == Some(1) {
            !says("close")
        } else {
            says("keep-alive")
        };
        let is_reusable = stays_open && body != Remaining::UntilClose && method != Method::CONNECT;
        let reuse = if is_reusable {
            Reuse::Allowed(idle_hint)
        } else {
            Reuse::Never
        };
        Ok(Self {
            status,
            headers,
            body,
            reuse,
        })
    }
}

fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim)
}

fn wait_for_more(buffer: &[u8]) -> Result<(), Malformed> {
    if buffer.len() > MAX_UNPARSED {
        Err(Malformed::TooLarge)
    } else {
        Ok(())
    }
}

/// What is still to come of an answer's body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Remaining {
    Bytes(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers,
}

impl Remaining {
    pub(super) fn is_nothing(self) -> bool {
        self == Self::Bytes(0)
    }

    /// Whether `buffer` holds all that is to come.
    pub(super) fn is_all_in(mut self, buffer: &BytesMut) -> bool {
        let mut copy = buffer.clone();
        while let Ok(Some(_)) = self.take(&mut copy) {}
        self.is_nothing()
    }

    /// Takes the next piece of the body off `buffer`. `None` at its end, and when more must be read first.
    pub(super) fn take(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Malformed> {
        while !buffer.is_empty() && !self.is_nothing() {
            let mut up_to = |left: u64| {
                let piece = buffer
                    .split_to(left.min(buffer.len() as u64) as usize)
                    .freeze();
                (left - piece.len() as u64, piece)
            };
            match *self {
                Self::UntilClose => return Ok(Some(up_to(u64::MAX).1)),
                Self::Bytes(left) => {
                    let (left, piece) = up_to(left);
                    *self = Self::Bytes(left);
                    return Ok(Some(piece));
                }
                Self::ChunkData(left) => {
                    let (left, piece) = up_to(left);
                    *self = if left == 0 {
                        Self::ChunkEnd
                    } else {
                        Self::ChunkData(left)
                    };
                    return Ok(Some(piece));
                }
                Self::ChunkSize | Self::ChunkEnd | Self::Trailers => {
                    let Some(end) = buffer.iter().position(|&byte| byte == b'\n') else {
                        return wait_for_more(buffer).map(|()| None);
                    };
                    *self = self.after_line(&buffer[..=end])?;
                    buffer.advance(end + 1);
                }
            }
        }
        Ok(None)
    }

    fn after_line(self, line: &[u8]) -> Result<Self, Malformed> {
        match (self, line) {
            (Self::ChunkSize, _) => match httparse::parse_chunk_size(line) {
                Ok(Status::Complete((_, 0))) => Ok(Self::Trailers),
                Ok(Status::Complete((_, size))) => Ok(Self::ChunkData(size)),
                _ => Err(Malformed::Framing),
            },
            (Self::ChunkEnd, b"\r\n") => Ok(Self::ChunkSize),
            (Self::Trailers, b"\r\n") => Ok(Self::Bytes(0)),
            (Self::Trailers, _) => Ok(Self::Trailers),
            _ => Err(Malformed::Framing),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds `answer` in pieces of `size` bytes.
    fn read(method: Method, answer: &str, size: usize) -> Result<(Head, String), Malformed> {
        let (mut buffer, mut head, mut body) = (BytesMut::new(), None, Vec::new());
        for piece in answer.as_bytes().chunks(size) {
            buffer.extend_from_slice(piece);
            if head.is_none() {
                head = Head::parse(&mut buffer, &method)?;
            }
            let Some(head) = &mut head else { continue };
            while let Some(piece) = head.body.take(&mut buffer)? {
                body.extend_from_slice(&piece);
            }
        }
        assert!(buffer.is_empty());
        Ok((head.unwrap(), String::from_utf8(body).unwrap()))
    }

    #[test]
    fn each_framing_gives_the_same_body_wherever_it_is_cut() {
        let kept = Reuse::Allowed(None);
        for (answer, reuse) in [
            ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", kept),
            (
                "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200\r\ncontent-length: 5\r\n\r\nhello",
                kept,
            ),
            (
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n2;a=b\r\nhe\r\n3\r\nllo\r\n0\r\nX: y\r\n\r\n",
                kept,
            ),
            (
                "HTTP/1.1 200 OK\r\nConnection: Close\r\nContent-Length: 5\r\n\r\nhello",
                Reuse::Never,
            ),
            (
                "HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello",
                Reuse::Never,
            ),
            ("HTTP/1.1 200 OK\r\n\r\nhello", Reuse::Never),
            (
                "HTTP/1.1 200 OK\r\nKeep-Alive: max=9, timeout=2\r\nContent-Length: 5\r\n\r\nhello",
                Reuse::Allowed(Some(Duration::from_secs(2))),
            ),
        ] {
            for size in 1..=answer.len() {
                let (head, body) = read(Method::POST, answer, size).unwrap();
                assert_eq!(
                    (head.status.as_u16(), body.as_str(), head.reuse),
                    (200, "hello", reuse),
                    "{answer}"
                );
                assert!(head.headers.is_empty());
                assert!(head.body.is_nothing() || head.body == Remaining::UntilClose);
            }
        }
    }

    #[test]
    fn an_answer_to_head_keeps_its_length_and_has_no_body() {
        let (head, _) = read(
            Method::HEAD,
            "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n",
            99,
        )
        .unwrap();
        assert!(head.body.is_nothing() && head.headers[CONTENT_LENGTH] == "5");
    }

    #[test]
    fn an_unclear_length_is_an_error() {
        for rest in [
            "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
            "Content-Length: -1\r\n\r\n",
            "Transfer-Encoding: chunked\r\n\r\nzz\r\n",
            "Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n",
        ] {
            let result = read(Method::POST, &format!("HTTP/1.1 200 OK\r\n{rest}"), 3);
            assert_eq!(result.err(), Some(Malformed::Framing), "{rest}");
        }
    }
}
