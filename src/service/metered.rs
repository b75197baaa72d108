//! Lets only so many connections at once have had a large request. The server buffers a request's
//! head before any handler sees it, and keeps the buffer, so thousands could otherwise fill the memory.

use std::{
    io,
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::{
    gate::Requester,
    http::{Budget, Share},
};

const USUAL_REQUEST_BYTES: usize = 8 << 10;

pub struct Metered<S> {
    stream: S,
    /// Since the last answer.
    bytes_read: usize,
    places: Arc<Budget>,
    requester: Option<Requester>,
    /// Once it has one, the connection should end with its next answer.
    pub place: Arc<OnceLock<Share>>,
}

impl<S> Metered<S> {
    pub fn new(stream: S, places: Arc<Budget>, requester: Option<Requester>) -> Self {
        Self { stream, bytes_read: 0, places, requester, place: Arc::default() }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Metered<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.bytes_read += buffer.filled().len() - before;
        if self.bytes_read > USUAL_REQUEST_BYTES && self.place.get().is_none() {
            let place =
                self.places.try_take(self.requester, 1).ok_or(io::ErrorKind::OutOfMemory)?;
            self.place.set(place).ok();
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Metered<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.bytes_read = 0;
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
