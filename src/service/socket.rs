//! The listening socket.

use std::{io, net::SocketAddr, pin::Pin, time::Duration};

use axum::serve::Listener;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_io_timeout::TimeoutStream;

const BACKLOG: u32 = 2048;
/// A client that takes none of what is waiting for it for this long is dropped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Socket(TcpListener);

impl Socket {
    pub fn listen(address: SocketAddr) -> io::Result<Self> {
        // Each listener to a room holds a connection, and the usual soft limit is 1,024 files.
        rlimit::increase_nofile_limit(u64::MAX)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG).map(Self)
    }
}

impl Listener for Socket {
    type Io = Pin<Box<TimeoutStream<TcpStream>>>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        let (stream, peer) = Listener::accept(&mut self.0).await;
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(WRITE_TIMEOUT));
        (Box::pin(stream), peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
