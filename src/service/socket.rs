//! The listening socket, and the bounds on its connections.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::serve::Listener;
use futures_util::TryFutureExt;
use hyper::{
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_io_timeout::TimeoutStream;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::metered::Metered;
use crate::{
    gate::{Headcount, Requester},
    http::{Budget, Front, Proxies},
};

const BACKLOG: u32 = 2048;
/// For a request's head, and so also for a connection that is idle. Proxies keep theirs 60 s.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
/// A payment header can hold a smart wallet's signature of 32 KiB, in hex and then in base64.
const MAX_HEAD_BYTES: usize = 128 << 10;
/// A client that takes none of what is waiting for it for this long is dropped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);

const OVERLOADED: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 2\r\n\
    content-type: application/json\r\n\r\n{\"ok\":false,\"error\":{\"code\":\"overloaded\",\
    \"message\":\"too many connections: try again in 2 s\"},\"retryAfterSec\":2}";

type Stream = std::pin::Pin<Box<TimeoutStream<TcpStream>>>;

pub struct Socket {
    listener: TcpListener,
    most: usize,
    /// They speak for many, as whatever is on loopback may.
    proxies: Proxies,
    open: Arc<Mutex<Headcount>>,
}

struct Place(Arc<Mutex<Headcount>>, Requester);

impl Socket {
    pub fn listen(address: SocketAddr, most: usize, proxies: Proxies) -> io::Result<Self> {
        // Each listener to a room holds a connection, and the usual soft limit is 1,024 files.
        rlimit::increase_nofile_limit(u64::MAX)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self { listener: socket.listen(BACKLOG)?, most, proxies, open: Arc::default() })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// After `stop` it takes no connection, and ends once the answers under way have been sent.
    pub async fn serve(mut self, front: Front, stop: CancellationToken) {
        let metrics = &front.observer.metrics;
        let (connections, large) = (TaskTracker::new(), Arc::new(Budget::of_large_buffers()));
        while let Some((stream, peer)) =
            stop.run_until_cancelled(Listener::accept(&mut self.listener)).await
        {
            let Some(place) = self.place_for(peer) else {
                metrics.connections_refused.inc();
                refuse(stream);
                continue;
            };
            let (front, stop, metrics) = (front.clone(), stop.child_token(), metrics.clone());
            let stream = Metered::new(tuned(stream), large.clone(), self.requester(peer));
            connections.spawn(async move {
                metrics.connections.inc();
                converse(stream, peer, front, stop).await;
                metrics.connections.dec();
                drop(place);
            });
        }
        drop(self.listener);
        connections.close();
        connections.wait().await;
    }

    /// `None` for a peer that speaks for many.
    fn requester(&self, peer: SocketAddr) -> Option<Requester> {
        let address = peer.ip().to_canonical();
        let is_proxy = address.is_loopback() || self.proxies.include(address);
        (!is_proxy).then(|| address.into())
    }

    fn place_for(&self, peer: SocketAddr) -> Option<Place> {
        let (from, mut open) = (peer.ip().to_canonical().into(), self.open.lock());
        let speaks_for_many = self.requester(peer).is_none();
        if open.total() >= self.most || (!speaks_for_many && open.has_its_share(from, self.most)) {
            return None;
        }
        open.enter(from);
        Some(Place(self.open.clone(), from))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.lock().leave(self.1);
    }
}

/// It waits for nothing, so a client may see a reset in place of the answer.
fn refuse(stream: TcpStream) {
    stream.into_std().and_then(|mut it| io::Write::write(&mut it, OVERLOADED)).ok();
}

fn tuned(stream: TcpStream) -> Stream {
    stream.set_nodelay(true).ok();
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(WRITE_TIMEOUT));
    Box::pin(stream)
}

async fn converse(
    stream: Metered<Stream>,
    peer: SocketAddr,
    front: Front,
    stop: CancellationToken,
) {
    let (large_place, front) = (stream.place.clone(), Mutex::new(front));
    let answer = service_fn(|request| {
        front.lock().answer(request, peer).map_ok(|mut response| {
            if large_place.get().is_some() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), answer);
    let mut connection = std::pin::pin!(connection);
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}
