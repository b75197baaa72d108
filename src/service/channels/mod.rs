//! The running Channel Manager, alone or beside the rooms.
//!
//! It is up to three apps on one connection: `<local-name>` for the API's channels,
//! `<local-name>-approval` to ask owners, and `<local-name>-rooms` for the rooms' channels.

mod config;
mod yaml;

use std::{
    collections::HashMap, fs, net::SocketAddr, os::unix::fs::DirBuilderExt, sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub use self::config::ManagerConfig;
use self::config::Persistence;
use super::Config;
use crate::{
    gate::Gate,
    grpc::Server,
    moderator::{
        APPROVAL_DEADLINE, Approvals, Charter, DidKeyVerifier, Manager, Parts, Policy, Records,
        RoomChannels,
    },
    primitives::{Clock, SlimName},
    room::SlimModerator,
    slim::{Caller, Credentials, Host, Node, Storage, Trust},
    store::{Lease, Store},
};

const USUAL_START: Duration = Duration::from_secs(5);

/// A manager that has its socket and its files, and is ready to run.
pub struct ChannelManager {
    pub address: SocketAddr,
    /// Its verifier may be replaced, which changes what proofs and grants mean.
    pub policy: Policy,
    pub approval_deadline: Duration,
    config: ManagerConfig,
    server: Server,
    credentials: Credentials,
    approval_credentials: Credentials,
    storage: Option<Storage>,
    room_storage: Option<Storage>,
    lock: Option<fs::File>,
    records: (Records, HashMap<SlimName, Charter>),
    clock: Arc<dyn Clock>,
}

impl Config {
    /// The manager that `[channels]` asks for, the lease on the rooms' channels, and their moderator.
    pub(super) async fn channel_manager(
        &self,
        store: &Store,
        clock: &Arc<dyn Clock>,
    ) -> Result<Option<((ChannelManager, Lease), SlimModerator)>> {
        let Some(file) = &self.channels.config_file else { return Ok(None) };
        let manager = ChannelManager::bind(ManagerConfig::load(file)?, clock.clone()).await?;
        let did = manager.credentials.did();
        ensure!(
            did.is_some() || (!self.is_public() && manager.config.has_local_node()),
            "whoever has a shared secret can pose as any member, so with one, rooms get channels \
             only if the service and its SLIM node are on loopback. Use `auth.type: jwt`"
        );
        let moderator = SlimModerator { name: manager.config.rooms_name(), did };
        Ok(Some(((manager, Lease::new(store.clone(), clock.clone(), "channels")), moderator)))
    }
}

impl ChannelManager {
    pub async fn bind(config: ManagerConfig, clock: Arc<dyn Clock>) -> Result<Self> {
        let name = &config.local_name;
        let mut credentials = Credentials::new(&config.auth, name)
            .await
            .context("`auth` cannot be used (`private_key` is PEM, `trusted_keys` a JWKS)")?;
        let approval_auth = config.approval_auth.as_ref().unwrap_or(&config.auth);
        let approval_credentials =
            Credentials::new(approval_auth, &name.suffixed("approval")).await;
        let approval_credentials =
            approval_credentials.context("`approval-auth` cannot be used")?;
        // Before the files are touched, since a second start usually fails here.
        let server = Server::bind(config.listen()?, &config.api_server).await?;

        let unusable = "the state in `persistence.path` cannot be used";
        let opened = config.persistence.as_ref().map(open).transpose().context(unusable)?;
        let (lock, storages) = opened.unzip();
        let (storage, room_storage) = storages.unzip();
        let records =
            Records::open(storage.as_ref().map(|it| it.records.clone())).context(unusable)?;
        if let Some(storage) = &storage {
            credentials.provider =
                storage.first_identity(name, credentials.provider).context(unusable)?;
        }
        let policy = Policy {
            audience: config.audience.clone().unwrap_or_else(|| name.to_string()),
            require_signatures: config.require_signatures,
            operators: config.operators.iter().flatten().map(ToString::to_string).collect(),
            verifier: Arc::new(DidKeyVerifier),
        };
        Ok(Self {
            address: server.address,
            approval_deadline: APPROVAL_DEADLINE,
            policy,
            config,
            server,
            credentials,
            approval_credentials,
            storage,
            room_storage,
            lock,
            records,
            clock,
        })
    }

    /// Serves until `stop`. With `rooms`, it moderates their channels whenever it has the lease.
    pub async fn run(
        self,
        rooms: Option<(Arc<Gate>, Lease)>,
        stop: CancellationToken,
    ) -> Result<()> {
        // Rooms whose channels follow nothing must not go on.
        let _stops_the_rest = stop.clone().drop_guard();
        let Self { config, credentials, clock, lock: _lock, records: (records, charters), .. } =
            self;
        let (name, room_channels) = (&config.local_name, Arc::<RoomChannels>::default());
        let start = async {
            let node = Arc::new(Node::connect(&config.slim_connection).await?);
            let identity = (credentials.provider.clone(), credentials.verifier.clone().into());
            let (host, caller) = tokio::try_join!(
                Host::start(node.clone(), name.clone(), identity, self.storage, clock.clone()),
                Caller::start(node.clone(), name.suffixed("approval"), self.approval_credentials),
            )?;
            let parts = Parts {
                host,
                records,
                charters,
                policy: self.policy,
                approvals: Approvals::new(caller, self.approval_deadline),
                configured: config.configured(),
                rooms: room_channels.clone(),
                clock: clock.clone(),
            };
            anyhow::Ok((node, Manager::start(parts).await?))
        };
        let slow = AbortOnDropHandle::new(tokio::spawn(async {
            tokio::time::sleep(USUAL_START).await;
            tracing::warn!(
                "the channel manager is waiting for its SLIM node: see `slim-connection`"
            );
        }));
        let Some(started) = stop.run_until_cancelled(start).await else { return Ok(()) };
        let (node, manager) = started.context("the channel manager cannot use its SLIM node")?;
        drop(slow);
        let did = credentials.did().map(tracing::field::display);
        tracing::info!(address = %self.address, %name, did, "the channel manager is listening");

        let outlives_us =
            config.persistence.as_ref().is_some_and(|it| !it.delete_sessions_on_shutdown);
        let moderate = async |gate: &Arc<Gate>, over: CancellationToken| {
            // The roster says who is let in, so `trusted_keys` need not know them.
            let trust = credentials
                .did()
                .map_or(credentials.verifier.clone().into(), |_| Trust::any_did_key());
            let identity = (credentials.provider.clone(), trust);
            let storage = self.room_storage.clone();
            let host =
                Host::start(node.clone(), config.rooms_name(), identity, storage, clock.clone())
                    .await?;
            let moderated = room_channels.moderate(gate, &host, &over).await;
            if !(outlives_us && stop.is_cancelled()) {
                room_channels.close().await;
            }
            host.leave_node().await;
            moderated
        };
        let moderating = async {
            let Some((gate, lease)) = &rooms else { return };
            let work = |over| async {
                if let Err(error) = moderate(gate, over).await {
                    tracing::error!(%error, "the rooms' channels cannot be moderated");
                }
            };
            lease.work(&stop, work).await;
        };
        let upkeep = AbortOnDropHandle::new(tokio::spawn(manager.clone().keep_up()));
        let serving = self.server.run(manager.clone(), stop.clone()).inspect(|_| stop.cancel());
        let (served, ()) = tokio::join!(serving, moderating);
        drop(upkeep);
        if !outlives_us {
            manager.delete_all().await;
        }
        served
    }
}

/// A lock on the directory, and the files of the API's channels and of the rooms'.
fn open(persistence: &Persistence) -> Result<(fs::File, (Storage, Storage))> {
    let directory = persistence.path.join("anteroom");
    let is_foreign = |file: fs::DirEntry| file.file_name().to_string_lossy().starts_with("slim-");
    ensure!(
        !fs::read_dir(&persistence.path).into_iter().flatten().flatten().any(is_foreign),
        "SLIM's own channel manager wrote it, and its channels cannot be taken over. Give an empty directory"
    );
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
    let lock = fs::File::open(&directory)?;
    lock.try_lock().ok().context("another process is using it")?;
    let open = |name| Storage::open(&directory, name, persistence.passphrase().as_ref());
    Ok((lock, (open("api")?, open("rooms")?)))
}
