//! The connection to a SLIM node. The library makes it again whenever it breaks.

use slim_config::{client::ClientConfig, component::ComponentBuilder};
use slim_service::{Service, ServiceBuilder};

use super::{SlimError, relay::Relay};

pub struct Node {
    pub(super) service: Service,
    pub(super) connection: u64,
    _relay: Option<Relay>,
}

impl Node {
    /// Waits for as long as the node is away.
    pub async fn connect(config: &ClientConfig) -> Result<Self, SlimError> {
        slim_config::tls::provider::initialize_crypto_provider();
        let service = ServiceBuilder::new().build("anteroom".into()).map_err(SlimError::of)?;
        let mut config = config.clone();
        let relay = Relay::insert_into(&mut config).await.map_err(SlimError::of)?;
        let connection = service.connect(&config).await.map_err(SlimError::of)?;
        service.message_processor().set_default_gateway(connection).map_err(SlimError::of)?;
        Ok(Self { service, connection, _relay: relay })
    }
}
