//! What the `store` URL says: which Redis, and how to reach it. `docs/operating.md` has the forms.

use std::{fs, time::Duration};

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo,
    RedisConnectionInfo, TlsCertificates, aio::MultiplexedConnection, io::tcp::TcpSettings,
};
use url::Url;

use crate::store::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const SENTINEL_PORT: u16 = 26379;
const REDIS_PORT: u16 = 6379;

/// A host and a port. `None` is the one server that the URL names.
pub type Address = Option<(String, u16)>;

pub enum Topology {
    Single,
    Sentinel { service: String, credentials: RedisConnectionInfo },
    Cluster,
}

pub struct Target {
    pub topology: Topology,
    /// The sentinels, or some of the cluster's nodes.
    pub seeds: Vec<Address>,
    /// How many replicas must have each write, if the operator has said.
    pub replicas: Option<u32>,
    server: ConnectionInfo,
    authority: Option<Vec<u8>>,
}

impl Target {
    pub fn parse(url: &Url) -> Result<Self, StoreError> {
        let (scheme, kind) = url.scheme().split_once('+').unwrap_or((url.scheme(), ""));
        let mut topology = match kind {
            "" | "unix" => Topology::Single,
            "cluster" => Topology::Cluster,
            "sentinel" => {
                let service = url.path().trim_matches('/').to_owned();
                Topology::Sentinel { service, credentials: RedisConnectionInfo::default() }
            }
            _ => return Err(fault("its scheme can end in +unix, +sentinel or +cluster")),
        };
        let default_port = if kind == "sentinel" { SENTINEL_PORT } else { REDIS_PORT };
        let address = |url: &Url| {
            let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
            Some((host, url.port().unwrap_or(default_port)))
        };
        let (mut seeds, mut replicas, mut authority) = (vec![address(url)], None, None);
        for (key, value) in url.query_pairs() {
            match (&*key, &mut topology) {
                ("node", Topology::Sentinel { .. } | Topology::Cluster) => {
                    let node =
                        Url::parse(&format!("redis://{value}")).ok().as_ref().and_then(address);
                    seeds.push(Some(node.ok_or_else(|| fault("`node` must be HOST:PORT"))?));
                }
                ("sentinel_password", Topology::Sentinel { credentials, .. }) => {
                    *credentials = credentials.clone().set_password(value);
                }
                ("replicas", _) => {
                    replicas =
                        Some(value.parse().map_err(|_| fault("`replicas` must be a number"))?);
                }
                ("ca_file", _) if scheme == "rediss" => {
                    authority = Some(
                        fs::read(&*value).map_err(|error| fault(format!("`ca_file`: {error}")))?,
                    );
                }
                ("db" | "user" | "pass", _) if kind == "unix" => {}
                _ => return Err(fault(format!("it takes no `{key}`"))),
            }
        }
        let server = match &topology {
            Topology::Single => url.to_string(),
            Topology::Sentinel { service, .. } if service.is_empty() || service.contains('/') => {
                return Err(fault("its path must be the sentinels' name for the primary"));
            }
            _ => format!("{scheme}{}", &url[url::Position::AfterScheme..url::Position::AfterPort]),
        };
        let server = server
            .into_connection_info()?
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self { topology, seeds, replicas, server, authority })
    }

    /// `credentials` replace the URL's, for a sentinel.
    pub async fn connect(
        &self,
        address: &Address,
        credentials: Option<&RedisConnectionInfo>,
        response_timeout: Duration,
    ) -> Result<MultiplexedConnection, StoreError> {
        let mut info = self.server.clone();
        if let Some((host, port)) = address.clone() {
            info = info.set_addr(match self.server.addr() {
                ConnectionAddr::Tcp(..) => ConnectionAddr::Tcp(host, port),
                _ => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
            });
        }
        if let Some(credentials) = credentials {
            info = info.set_redis_settings(credentials.clone());
        }
        let client = match self.authority.clone() {
            None => Client::open(info)?,
            root_cert => {
                Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert })?
            }
        };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(response_timeout));
        Ok(client.get_multiplexed_async_connection_with_config(&config).await?)
    }
}

fn fault(reason: impl std::fmt::Display) -> StoreError {
    StoreError::Unfit(format!("the URL is not valid: {reason}"))
}
