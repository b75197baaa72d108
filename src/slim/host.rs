//! One moderating app. It takes the place of the library's own, so that each channel's commands,
//! in and out, pass through that channel's [`Session`].

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use slim_auth::{auth_provider::AuthProvider, traits::TokenProvider};
use slim_datapath::api::{MessageType, ProtoMessage, ProtoSessionType};
use slim_session::{
    Direction, SessionConfig, SessionLayer, SlimChannelSender, SubscriptionOps,
    context::SessionContext, name_id::app_id, session_config::MlsSettings,
    subscription_manager::SubscriptionManager,
};
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tonic::Status;

use super::{Address, Channel, Node, SlimError, Storage, Trust, session::Session};
use crate::primitives::{Clock, SlimName};

/// Members inherit these for their own messages, so they are those of SLIM's own manager.
const RETRIES: (u32, Duration) = (10, Duration::from_secs(1));
const BACKLOG: usize = 1024;
/// The key, in a session's metadata, of when it began.
pub(super) const OPENED_AT: &str = "anteroom-opened-at";

type Stream = mpsc::Receiver<Result<ProtoMessage, Status>>;

/// One session's share of the app's messages.
pub(super) struct Traffic {
    pub received: mpsc::Receiver<ProtoMessage>,
    pub sent: mpsc::UnboundedReceiver<ProtoMessage>,
}

struct Route {
    received: mpsc::Sender<ProtoMessage>,
    sent: mpsc::UnboundedSender<ProtoMessage>,
}

#[derive(Default)]
struct Routes {
    by_session: HashMap<u32, Route>,
    /// While sessions are being restored: they speak before we learn of them.
    unclaimed: Option<HashMap<u32, Traffic>>,
    /// Cancelled when the name's session has ended.
    ends: HashMap<SlimName, CancellationToken>,
}

impl Routes {
    fn add(&mut self, session: u32) -> Traffic {
        let (received, sent) = (mpsc::channel(BACKLOG), mpsc::unbounded_channel());
        self.by_session.insert(session, Route { received: received.0, sent: sent.0 });
        Traffic { received: received.1, sent: sent.1 }
    }
}

pub struct Host {
    pub address: Address,
    pub(super) trust: Trust,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) node: Arc<Node>,
    pub(super) to_node: SlimChannelSender,
    layer: SessionLayer<AuthProvider, Trust>,
    routes: Arc<Mutex<Routes>>,
    subscription: u64,
    _pumps: [AbortOnDropHandle<()>; 2],
}

impl Host {
    pub async fn start(
        node: Arc<Node>,
        name: SlimName,
        (provider, trust): (AuthProvider, Trust),
        storage: Option<Storage>,
        clock: Arc<dyn Clock>,
    ) -> Result<Arc<Self>, SlimError> {
        let address =
            Address { name, id: Some(app_id(&provider.get_id().map_err(SlimError::of)?)) };
        let (link, to_node, from_node) = node
            .service
            .message_processor()
            .register_local_connection(false)
            .map_err(SlimError::of)?;
        let (to_us, from_library) = mpsc::channel(BACKLOG);
        let (groups, records) = storage.map(|it| (it.groups, it.records)).unzip();
        // No invitation reaches the library, so it has nothing to tell.
        let (notifications, _) = mpsc::channel(1);
        let own = address.to_proto();
        let layer = SessionLayer::new_with_storage(
            own.clone(),
            provider,
            trust.clone(),
            link,
            to_us,
            notifications,
            Direction::None,
            String::new(),
            groups,
            records,
            false,
        );

        let (routes, subscriptions) =
            (Arc::<Mutex<Routes>>::default(), layer.subscription_manager());
        let pumps = [
            tokio::spawn(pump_in(from_node, routes.clone(), subscriptions.clone())),
            tokio::spawn(pump_out(from_library, routes.clone(), to_node.clone())),
        ];
        let _pumps = pumps.map(AbortOnDropHandle::new);
        let (subscription, ack) = subscriptions
            .subscribe(&own, &own, Some(node.connection))
            .await
            .map_err(SlimError::of)?;
        SubscriptionManager::await_ack(ack).await.map_err(SlimError::of)?;
        Ok(Arc::new(Self {
            address,
            trust,
            clock,
            node,
            to_node,
            layer,
            routes,
            subscription,
            _pumps,
        }))
    }

    /// The stored channels that have had a member.
    pub async fn restore(self: &Arc<Self>) -> Result<HashMap<SlimName, Channel>, SlimError> {
        self.routes.lock().unclaimed = Some(HashMap::new());
        let contexts = self.layer.restore_sessions(self.node.connection).await;
        let sessions: Vec<_> =
            contexts.map_err(SlimError::of)?.into_iter().filter_map(|it| self.adopt(it)).collect();
        self.routes.lock().unclaimed = None;

        let mut channels = HashMap::new();
        for mut session in sessions {
            session.look_at_roster().await;
            // One without members has no MLS group, and would refuse every invitation.
            if session.members().is_empty() || channels.contains_key(&session.name) {
                tokio::spawn(session.close());
            } else {
                channels.insert(session.name.clone(), Channel::around(self.clone(), session));
            }
        }
        Ok(channels)
    }

    /// So that the node sends nothing more here, if another process takes the name.
    pub async fn leave_node(&self) {
        let (own, subscriptions) = (self.address.to_proto(), self.layer.subscription_manager());
        let connection = Some(self.node.connection);
        if let Ok(ack) = subscriptions.unsubscribe(&own, &own, self.subscription, connection).await
        {
            tokio::time::timeout(RETRIES.1, ack).await.ok();
        }
    }

    pub(super) async fn open(
        self: &Arc<Self>,
        name: &SlimName,
        is_encrypted: bool,
    ) -> Result<Session, SlimError> {
        // As it ends, an earlier session takes down the subscriptions of its name.
        let earlier = self.routes.lock().ends.get(name).cloned();
        if let Some(earlier) = earlier {
            earlier.cancelled().await;
        }
        let config = SessionConfig {
            session_type: ProtoSessionType::Multicast,
            max_retries: Some(RETRIES.0),
            interval: Some(RETRIES.1),
            mls_settings: is_encrypted.then(MlsSettings::default),
            initiator: true,
            metadata: [(OPENED_AT.into(), self.clock.now().to_string())].into(),
        };
        let (own, channel) = (self.address.to_proto(), Address::from(name.clone()).to_proto());
        let (context, _) =
            self.layer.create_session(config, own, channel, None).await.map_err(SlimError::of)?;
        self.adopt(context).ok_or_else(|| SlimError("the session ended at once".into()))
    }

    fn adopt(self: &Arc<Self>, context: SessionContext) -> Option<Session> {
        let controller = context.session_arc()?;
        let (name, id) = (Address::of(controller.dst())?.name, controller.id());
        let mut routes = self.routes.lock();
        let early = routes.unclaimed.as_mut().and_then(|unclaimed| unclaimed.remove(&id));
        let traffic = early.unwrap_or_else(|| routes.add(id));
        routes.ends.entry(name.clone()).or_default();
        Some(Session::new(self.clone(), name, controller, context.rx, traffic))
    }

    pub(super) fn forget(&self, name: &SlimName, session: u32) {
        let mut routes = self.routes.lock();
        routes.by_session.remove(&session);
        routes.ends.remove(name).inspect(|end| end.cancel());
    }
}

async fn pump_in(mut from_node: Stream, routes: Arc<Mutex<Routes>>, acks: SubscriptionManager) {
    while let Some(message) = from_node.recv().await {
        // An error says that the node is away. The step that it is about runs out by itself.
        let Ok(message) = message else { continue };
        if let Some(MessageType::SubscriptionAck(ack)) = &message.message_type {
            acks.resolve_ack(ack);
        } else if let Some(session) = message.try_get_session_header().map(|it| it.session_id)
            && let Some(route) = routes.lock().by_session.get(&session)
        {
            // A flood at one channel must not hold up the others.
            route.received.try_send(message).ok();
        }
    }
}

async fn pump_out(
    mut from_library: Stream,
    routes: Arc<Mutex<Routes>>,
    to_node: SlimChannelSender,
) {
    while let Some(Ok(message)) = from_library.recv().await {
        if let Some(session) = message.try_get_session_header().map(|it| it.session_id) {
            let mut routes = routes.lock();
            if routes.unclaimed.is_some() && !routes.by_session.contains_key(&session) {
                let traffic = routes.add(session);
                routes.unclaimed.get_or_insert_default().insert(session, traffic);
            }
            routes.by_session.get(&session).and_then(|route| route.sent.send(message.clone()).ok());
        }
        to_node.send(Ok(message)).await.ok();
    }
}
