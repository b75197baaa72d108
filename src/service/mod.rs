//! The running service: from a configuration to a listening socket, and back to a clean stop.

pub mod backup;
mod billing;
#[cfg(feature = "slim")]
mod channels;
mod config;
mod key_file;
mod metered;
mod settings;
mod socket;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::Router;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

#[cfg(feature = "slim")]
pub use self::channels::{ChannelManager, ManagerConfig};
use self::socket::Socket;
pub use self::{
    billing::{BillingConfig, PayTo},
    config::{AttesterKind, ChainConfig, ChannelsConfig, Config, List},
    key_file::KeyFile,
    settings::WITHOUT_SLIM,
};
use crate::{
    attest::{Attester, Insumer, Local},
    billing::{Billing, Ledger, Till},
    chain::Chains,
    gate::{Gate, Parts},
    http::{self, Front, Observer, Proxies},
    identity::{Challenges, Tokens, WalletProofs},
    outbound,
    primitives::Clock,
    receipt::Issuer,
    store::{Losses, Store, Tenancy},
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
/// How long a stop waits for answers to be sent. Calls themselves always run to their end.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// A service that has its socket, and is ready to run.
pub struct Service {
    /// The public URL, without a final slash.
    pub url: String,
    pub address: SocketAddr,
    pub router: Router,
    pub metrics_address: Option<SocketAddr>,
    listener: Socket,
    metrics_listener: Option<Socket>,
    observer: Arc<Observer>,
    gate: Arc<Gate>,
    store: Store,
    #[cfg(feature = "slim")]
    pub channel_manager: Option<(ChannelManager, crate::store::Lease)>,
}

impl Config {
    pub async fn open_store(&self, tenancy: Tenancy, clock: Arc<dyn Clock>) -> Result<Store> {
        let losses =
            if self.billing.pay_to.is_some() { Losses::Refused } else { Losses::Tolerated };
        match &self.store {
            Some(url) => {
                Store::redis(url, losses, clock).await.context("cannot use the Redis in `store`")
            }
            None => {
                Store::embedded(&self.data_dir, tenancy, clock).context("cannot use `data_dir`")
            }
        }
    }
}

impl Service {
    pub async fn bind(config: &Config, clock: Arc<dyn Clock>) -> Result<Self> {
        Self::bind_on(config, clock.clone(), config.open_store(Tenancy::Sole, clock)).await
    }

    /// `store` is opened only once the configuration has proved sound.
    pub async fn bind_on(
        config: &Config,
        clock: Arc<dyn Clock>,
        store: impl Future<Output = Result<Store>>,
    ) -> Result<Self> {
        config.ensure_safe()?;
        let (listed_chains, insumer) = (config.chains()?, config.insumer()?);
        let client = outbound::client().context("cannot set up TLS")?;
        let chains = Arc::new(Chains::new(&listed_chains, &client, &clock));
        let till = config.till()?;
        let proxies = Proxies(config.trusted_proxies.0.iter().map(|network| network.0).collect());
        let listen = |address| {
            let socket = Socket::listen(address, config.limits.max_connections, proxies.clone());
            socket.with_context(|| format!("cannot listen on {address}"))
        };
        let (listener, metrics_listener) =
            (listen(config.listen)?, config.metrics_listen.map(listen).transpose()?);
        let address = listener.address()?;
        let metrics_address = metrics_listener.as_ref().map(Socket::address).transpose()?;
        let public_url = config.public_url(address)?;
        let url = public_url.as_str().trim_end_matches('/').to_owned();

        let store = store.await?;
        backup::ensure_whole(&store).await.context("cannot use the store")?;
        let facilitator = config.billing.facilitator((&chains, &client), (&store, &clock))?;
        let till = till.map(|till| Till { facilitator, ..till });
        let key_file = KeyFile::open(&config.key_file(), &store).await?;
        let attester: Arc<dyn Attester> = match insumer {
            Some(settings) => Arc::new(Insumer::new(settings, client, clock.clone())),
            None => {
                let issuer = Arc::new(Issuer { url: url.clone(), keys: key_file.receipt_keys()? });
                Arc::new(Local::new(chains.clone(), issuer, clock.clone()))
            }
        };
        let billing = Billing::new(
            Ledger::new(store.clone(), clock.clone()),
            till,
            chains.clone(),
            clock.clone(),
        );
        let wallet_proofs = WalletProofs::new(store.clone(), public_url.clone(), clock.clone());
        let challenges = Challenges::new(store.clone(), chains, public_url, clock.clone());
        #[cfg(not(feature = "slim"))]
        let slim_moderator = None;
        #[cfg(feature = "slim")]
        let (channel_manager, slim_moderator) =
            config.channel_manager(&store, &clock).await?.unzip();
        let gate = Gate::new(Parts {
            slim_moderator,
            store: store.clone(),
            challenges,
            wallet_proofs,
            tokens: Tokens::new(url.clone(), key_file.token_key()?),
            attester,
            billing,
            limits: config.limits,
            watch: config.watch,
            clock,
        });
        let observer = Arc::new(Observer { metrics: Arc::default(), proxies: proxies.clone() });
        let mut router = http::router(gate.clone(), &key_file.jwks()?, url.clone(), proxies);
        if !config.is_public() && config.trusted_proxies.0.is_empty() {
            router = router.merge(observer.metrics.clone().router(gate.clone()));
        }
        Ok(Self {
            url,
            address,
            router,
            metrics_address,
            listener,
            metrics_listener,
            observer,
            gate,
            store,
            #[cfg(feature = "slim")]
            channel_manager,
        })
    }

    /// Serves until `stop` is cancelled, and then finishes the calls under way.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        #[cfg(feature = "slim")]
        let moderating = self.channel_manager.map(|(manager, lease)| {
            tokio::spawn(manager.run(Some((self.gate.clone(), lease)), stop.clone()))
        });
        let _sweeper = AbortOnDropHandle::new(tokio::spawn(sweep(self.store)));
        let gate = self.gate.clone();
        let _tender = AbortOnDropHandle::new(tokio::spawn(async move { gate.tend_calls().await }));
        let watch = tokio::spawn(self.gate.clone().watch_rooms(stop.clone()));
        let _scrapes = self.metrics_listener.map(|socket| {
            let front =
                Front::new(self.observer.metrics.clone().router(self.gate.clone()), Arc::default());
            AbortOnDropHandle::new(tokio::spawn(socket.serve(front, CancellationToken::new())))
        });
        let serving = self.listener.serve(Front::new(self.router, self.observer), stop.clone());
        let out_of_patience = async {
            stop.cancelled().await;
            self.gate.finish_calls().await;
            tokio::time::sleep(DRAIN_TIMEOUT).await;
        };
        tokio::select! {
            () = serving => {}
            () = out_of_patience => {}
        }
        watch.await?;
        self.gate.finish_calls().await;
        #[cfg(feature = "slim")]
        if let Some(moderating) = moderating {
            moderating.await??;
        }
        Ok(())
    }
}

async fn sweep(store: Store) {
    loop {
        if let Err(error) = store.engine().sweep().await {
            tracing::error!(%error, "expired records could not be deleted");
        }
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
