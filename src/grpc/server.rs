//! The API's listener. The library's own offers no ALPN, without which most clients refuse TLS.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use agntcy_slim_proto::channel_manager::proto::v1::channel_manager_service_server::ChannelManagerServiceServer;
use anyhow::{Context, Result};
use slim_config::{server::ServerConfig, tls::common::RustlsConfigLoader};
use tokio_util::sync::CancellationToken;
use tonic::{service::Routes, transport::server::TcpIncoming};
use tonic_tls::rustls::TlsIncoming;

use super::{Api, callers};
use crate::moderator::Manager;

/// The largest request is a few names and one signed document.
const MAX_REQUEST_BYTES: usize = 64 << 10;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

enum Incoming {
    Plain(TcpIncoming),
    Tls(TlsIncoming<tokio::net::TcpStream>),
}

pub struct Server {
    pub address: SocketAddr,
    incoming: Incoming,
    guard: callers::Guard,
    builder: tonic::transport::Server,
}

impl Server {
    pub async fn bind(listen: SocketAddr, config: &ServerConfig) -> Result<Self> {
        slim_config::tls::provider::initialize_crypto_provider();
        let guard = callers::guard(&config.auth).context("`api-server.auth` cannot be used")?;
        let tls = config.tls_setting.load_rustls_config().await.context(
            "`api-server.tls` cannot be used. It needs `source`, or else `insecure: true`",
        )?;
        let plain =
            TcpIncoming::bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
        let (address, plain) = (plain.local_addr()?, plain.with_nodelay(Some(true)));
        let incoming = match tls {
            None => Incoming::Plain(plain),
            Some(mut tls) => {
                tls.alpn_protocols = vec![b"h2".to_vec()];
                Incoming::Tls(TlsIncoming::new(plain, Arc::new(tls)))
            }
        };
        let builder = tonic::transport::Server::builder()
            .max_concurrent_streams(config.max_concurrent_streams)
            .max_frame_size(config.max_frame_size.map(|mebibytes| mebibytes << 20))
            .http2_max_header_list_size(config.max_header_list_size)
            .http2_keepalive_interval(Some(config.keepalive.time.into()))
            .http2_keepalive_timeout(Some(config.keepalive.timeout.into()))
            .max_connection_age(config.keepalive.max_connection_age.into());
        Ok(Self { address, incoming, guard, builder })
    }

    pub async fn run(mut self, manager: Arc<Manager>, stop: CancellationToken) -> Result<()> {
        let api = ChannelManagerServiceServer::new(Api(manager))
            .max_decoding_message_size(MAX_REQUEST_BYTES);
        let (reporter, health) = tonic_health::server::health_reporter();
        reporter.set_serving::<ChannelManagerServiceServer<Api>>().await;
        // Health is outside the guard, since a probe carries no token.
        let routes =
            Routes::from((self.guard)(Routes::new(api).into_axum_router())).add_service(health);
        let (router, stopped) = (self.builder.add_routes(routes), stop.cancelled());
        let serving = async {
            match self.incoming {
                Incoming::Plain(incoming) => {
                    router.serve_with_incoming_shutdown(incoming, stopped).await
                }
                Incoming::Tls(incoming) => {
                    router.serve_with_incoming_shutdown(incoming, stopped).await
                }
            }
        };
        let out_of_patience = async {
            stop.cancelled().await;
            tokio::time::sleep(DRAIN_TIMEOUT).await;
        };
        tokio::select! {
            served = serving => Ok(served?),
            () = out_of_patience => Ok(()),
        }
    }
}
