//! Takes the 40 ms stalls out of the link to a node.
//!
//! Both the library's client and the stock node leave Nagle's algorithm on, so each holds a small
//! write back until the last one is acknowledged, and the other side delays that acknowledgement.
//! The library gives no access to its socket, so it talks through this relay, which sends and
//! acknowledges at once. TLS passes through untouched.

use std::{io, net::Ipv4Addr, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use slim_config::client::ClientConfig;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;
use url::{Position, Url};

const REDIAL: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();

pub struct Relay {
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    /// `None` where the link is no direct TCP connection.
    pub async fn insert_into(config: &mut ClientConfig) -> io::Result<Option<Self>> {
        let Ok(url) = Url::parse(&config.endpoint) else { return Ok(None) };
        let ("http" | "https", Some(host), Some(port)) =
            (url.scheme(), url.host_str(), url.port_or_known_default())
        else {
            return Ok(None);
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let endpoint = format!("{}://{}", url.scheme(), listener.local_addr()?);
        if [url.as_str(), &endpoint].iter().any(|it| config.proxy.should_use_proxy(*it).is_some()) {
            return Ok(None);
        }
        config.endpoint = endpoint;
        config.origin.get_or_insert_with(|| url[..Position::AfterPort].to_owned());
        config.server_name.get_or_insert_with(|| host.trim_matches(['[', ']']).to_owned());
        let task = tokio::spawn(serve(listener, format!("{host}:{port}")));
        Ok(Some(Self { _task: AbortOnDropHandle::new(task) }))
    }
}

async fn serve(mut listener: TcpListener, node: String) {
    let mut links = JoinSet::new();
    loop {
        let (library, _) = axum::serve::Listener::accept(&mut listener).await;
        while links.try_join_next().is_some() {}
        links.spawn(link(library, node.clone()));
    }
}

async fn link(mut library: TcpStream, node: String) -> io::Result<()> {
    // The library takes its connection for made, so the waiting is ours to do.
    let mut is_told = false;
    let tell = |error: &io::Error, _| {
        if !std::mem::replace(&mut is_told, true) {
            tracing::warn!(%error, "the SLIM node cannot be reached, and is tried until it can");
        }
    };
    let mut node = (|| TcpStream::connect(&node)).retry(REDIAL).notify(tell).await?;
    if is_told {
        tracing::info!("the SLIM node is reached");
    }
    library.set_nodelay(true)?;
    node.set_nodelay(true)?;
    let ((from_library, to_library), (from_node, to_node)) = (library.split(), node.split());
    tokio::select! {
        ended = pass_on(from_library, to_node) => ended,
        ended = pass_on(from_node, to_library) => ended,
    }
}

async fn pass_on(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut buffer).await?;
        if length == 0 {
            return Ok(());
        }
        // The kernel forgets this option as it goes.
        #[cfg(target_os = "linux")]
        from.as_ref().set_quickack(true)?;
        to.write_all(&buffer[..length]).await?;
    }
}
