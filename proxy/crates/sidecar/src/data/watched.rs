//! A caller's stream, which tells its [`Activity`] what hyper does not: that a first request
//! has begun, and that the caller has stopped sending or reading.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::atomic::Ordering,
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::activity::{Activity, Stage};

pub(super) struct Watched<'a, S> {
    stream: &'a mut S,
    activity: &'a Activity,
    has_read: bool,
    is_blocked: bool,
}

impl<'a, S> Watched<'a, S> {
    pub(super) fn new(stream: &'a mut S, activity: &'a Activity) -> Self {
        Self {
            stream,
            activity,
            has_read: false,
            is_blocked: false,
        }
    }

    fn note_write<T>(&mut self, poll: Poll<T>) -> Poll<T> {
        if self.is_blocked != poll.is_pending() {
            self.is_blocked = poll.is_pending();
            self.activity.set_write_blocked(self.is_blocked);
        }
        poll
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_read(cx, buffer);
        self.activity
            .is_starved
            .store(poll.is_pending(), Ordering::Relaxed);
        if !self.has_read && poll.is_ready() {
            self.has_read = true;
            self.activity.enter(Stage::FirstRequest);
        }
        poll
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<'_, S> {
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
        let poll = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.note_write(poll)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_flush(cx);
        self.note_write(poll)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_shutdown(cx);
        self.note_write(poll)
    }
}
