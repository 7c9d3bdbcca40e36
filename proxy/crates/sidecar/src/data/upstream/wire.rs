//! The socket to the webhook, as hyper sees it. It lets a few things pass that Go's client does, and hyper would not.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use webhook_auth_proxy_auth::lock::Lock;

const VERSION_LENGTH: usize = "HTTP/1.1 ".len();
/// hyper's buffer grows with the reads that fill it. With these, it stays small for an answer that nobody takes.
const MAX_READ: usize = 16 << 10;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// How far the current call has come on the socket.
#[derive(Default)]
pub(super) struct Progress {
    pub has_written: bool,
    /// hyper holds bytes of the request that the webhook has not taken.
    pub is_blocked: bool,
    /// How much of the answer's `HTTP/1.1 ` has yet to come. `None` from its status code on.
    version_left: Option<usize>,
}

impl Progress {
    pub(super) fn of_new_call() -> Self {
        Self {
            version_left: Some(VERSION_LENGTH),
            ..Self::default()
        }
    }

    /// Takes out the extra spaces before a status code, and gives the length that is left.
    fn tidy(&mut self, read: &mut [u8]) -> usize {
        let Some(left) = self.version_left else {
            return read.len();
        };
        let (version, rest) = read.split_at_mut(left.min(read.len()));
        let spaces = rest.iter().take_while(|&&byte| byte == b' ').count();
        self.version_left = (spaces == rest.len()).then_some(left - version.len());
        if spaces > 0 {
            rest.copy_within(spaces.., 0);
        }
        read.len() - spaces
    }
}

pub(super) struct Wire {
    pub stream: Box<dyn Stream>,
    pub progress: Arc<Lock<Progress>>,
    pub is_new: bool,
}

impl Wire {
    fn poll_little(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let stream = Pin::new(&mut self.stream);
        if buffer.remaining() <= MAX_READ {
            return stream.poll_read(cx, buffer);
        }
        let mut little = ReadBuf::new(buffer.initialize_unfilled_to(MAX_READ));
        ready!(stream.poll_read(cx, &mut little))?;
        let count = little.filled().len();
        buffer.advance(count);
        Poll::Ready(Ok(()))
    }

    /// A webhook may answer early and close. A failed write waits, so that the read decides how the call ends.
    fn after_write<T>(&self, written: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        let is_done = matches!(written, Poll::Ready(Ok(_)));
        self.progress.lock().is_blocked = !is_done;
        if is_done { written } else { Poll::Pending }
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // A webhook may answer as soon as it has accepted. hyper takes that only once its request is under way.
        if std::mem::take(&mut self.is_new) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let start = buffer.filled().len();
        loop {
            match ready!(self.poll_little(cx, buffer)) {
                // Many TLS servers close without saying so. hyper still notices an answer that lacks its end.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                result => result?,
            }
            let read = &mut buffer.filled_mut()[start..];
            let (is_closed, kept) = (read.is_empty(), self.progress.lock().tidy(read));
            buffer.set_filled(start + kept);
            if is_closed || kept > 0 {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.progress.lock().has_written |= matches!(written, Poll::Ready(Ok(_)));
        self.after_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.stream).poll_flush(cx);
        self.after_write(flushed)
    }

    /// Dropping the socket closes it. Saying goodbye first could wait on a webhook that has stopped reading.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::Progress;

    #[test]
    fn only_the_spaces_before_the_status_code_go_wherever_the_answer_is_cut() {
        let answer = "HTTP/1.1    200  OK\r\n\r\nHTTP/1.1   ";
        for size in 1..=answer.len() {
            let (mut progress, mut tidied) = (Progress::of_new_call(), Vec::new());
            for piece in answer.as_bytes().to_vec().chunks_mut(size) {
                let kept = progress.tidy(piece);
                tidied.extend_from_slice(&piece[..kept]);
            }
            assert_eq!(tidied, b"HTTP/1.1 200  OK\r\n\r\nHTTP/1.1   ");
        }
    }
}
