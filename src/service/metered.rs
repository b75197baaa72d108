//! Lets only so many connections at once hold a large request. The server buffers a request's head
//! before any handler sees it, so thousands of slow ones could otherwise fill the memory.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::{OwnedSemaphorePermit, Semaphore},
};

const USUAL_REQUEST_BYTES: usize = 8 << 10;

pub struct Metered<S> {
    stream: S,
    /// Since the last answer.
    bytes_read: usize,
    places: Arc<Semaphore>,
    place: Option<OwnedSemaphorePermit>,
}

impl<S> Metered<S> {
    pub fn new(stream: S, places: Arc<Semaphore>) -> Self {
        Self { stream, bytes_read: 0, places, place: None }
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
        if self.bytes_read > USUAL_REQUEST_BYTES && self.place.is_none() {
            self.place = Some(self.places.clone().try_acquire_owned().map_err(io::Error::other)?);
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
        (self.bytes_read, self.place) = (0, None);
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
