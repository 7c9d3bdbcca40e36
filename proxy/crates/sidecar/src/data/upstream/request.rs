//! Writes a request to the webhook, as its body becomes available.

use std::{
    collections::VecDeque,
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use http::Method;
use hyper::body::Body;
use tokio::io::AsyncWrite;
use webhook_auth_proxy_auth::ForwardHead;

/// A head and a small body go out in one system call.
const PIECES_PER_WRITE: usize = 8;

pub(super) struct Outgoing<'a, B> {
    body: &'a mut B,
    queue: VecDeque<Bytes>,
    is_chunked: bool,
    has_body_ended: bool,
}

pub(super) enum WriteError<E> {
    Body(E),
    Socket(io::Error),
}

impl<'a, B: Body<Data = Bytes> + Unpin> Outgoing<'a, B> {
    pub(super) fn new(head: &ForwardHead<'_>, body: &'a mut B) -> Self {
        let length = body.size_hint().exact();
        let mut queue = VecDeque::with_capacity(PIECES_PER_WRITE);
        queue.push_back(encode(head, length));
        Self {
            body,
            queue,
            is_chunked: length.is_none(),
            has_body_ended: false,
        }
    }

    /// Ready once all of it is written. `was_sent` is set with the first byte.
    pub(super) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        mut stream: Pin<&mut (impl AsyncWrite + ?Sized)>,
        was_sent: &mut bool,
    ) -> Poll<Result<(), WriteError<B::Error>>> {
        loop {
            self.take_from_body(cx).map_err(WriteError::Body)?;
            if self.queue.is_empty() {
                ready!(stream.as_mut().poll_flush(cx)).map_err(WriteError::Socket)?;
                return if self.has_body_ended {
                    Poll::Ready(Ok(()))
                } else {
                    Poll::Pending
                };
            }
            let mut slices = [IoSlice::new(&[]); PIECES_PER_WRITE];
            for (slice, piece) in slices.iter_mut().zip(&self.queue) {
                *slice = IoSlice::new(piece);
            }
            let slices = &slices[..self.queue.len().min(PIECES_PER_WRITE)];
            match ready!(stream.as_mut().poll_write_vectored(cx, slices)) {
                Ok(0) => {
                    return Poll::Ready(Err(WriteError::Socket(io::ErrorKind::WriteZero.into())));
                }
                Ok(written) => self.advance(written),
                Err(error) => return Poll::Ready(Err(WriteError::Socket(error))),
            }
            *was_sent = true;
        }
    }

    /// Takes one piece beside the one being written, so that a slow webhook slows the caller and fills no memory.
    fn take_from_body(&mut self, cx: &mut Context<'_>) -> Result<(), B::Error> {
        while !self.has_body_ended && self.queue.len() < 2 {
            let Poll::Ready(frame) = Pin::new(&mut *self.body).poll_frame(cx) else {
                break;
            };
            match frame.transpose()? {
                // Trailers are dropped, like any header that is not on the list.
                Some(frame) => self.push(frame.into_data().unwrap_or_default()),
                None => {
                    self.has_body_ended = true;
                    if self.is_chunked {
                        self.queue.push_back(Bytes::from_static(b"0\r\n\r\n"));
                    }
                }
            }
        }
        Ok(())
    }

    fn push(&mut self, piece: Bytes) {
        if piece.is_empty() {
            return;
        }
        if self.is_chunked {
            let size = format!("{:x}\r\n", piece.len()).into();
            self.queue
                .extend([size, piece, Bytes::from_static(b"\r\n")]);
        } else {
            self.queue.push_back(piece);
        }
    }

    fn advance(&mut self, mut written: usize) {
        while let Some(piece) = self.queue.front_mut() {
            if written < piece.len() {
                return piece.advance(written);
            }
            written -= piece.len();
            self.queue.pop_front();
        }
    }
}

/// No part can hold a line break: the types of the `http` crate rule that out.
fn encode(head: &ForwardHead<'_>, length: Option<u64>) -> Bytes {
    const USUAL_SIZE: usize = 1000;
    let method = head.method();
    let mut bytes = Vec::with_capacity(USUAL_SIZE);
    bytes.extend_from_slice(method.as_str().as_bytes());
    bytes.push(b' ');
    // The target of a CONNECT has no path.
    let path = Some(head.path()).filter(|path| !path.is_empty());
    bytes.extend_from_slice(path.unwrap_or("/").as_bytes());
    if let Some(query) = head.query() {
        bytes.push(b'?');
        bytes.extend_from_slice(query.as_bytes());
    }
    bytes.extend_from_slice(b" HTTP/1.1\r\n");
    let mut header = |name: &str, value: &[u8]| {
        bytes.extend_from_slice(name.as_bytes());
        bytes.extend_from_slice(b": ");
        bytes.extend_from_slice(value);
        bytes.extend_from_slice(b"\r\n");
    };
    for (name, value) in head.headers() {
        header(name.as_str(), value.as_bytes());
    }
    match length {
        Some(0) if method == Method::GET || method == Method::HEAD => {}
        Some(length) => header("content-length", length.to_string().as_bytes()),
        None => header("transfer-encoding", b"chunked"),
    }
    bytes.extend_from_slice(b"\r\n");
    bytes.into()
}
