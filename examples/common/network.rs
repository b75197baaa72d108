//! A SLIM node and its apps, from SLIM's own libraries.

use std::{net::TcpListener, sync::Arc, time::Duration};

use anteroom::slim::{Credentials, Trust};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use slim_auth::{auth_provider::AuthProvider, traits::Verifier};
use slim_config::component::ComponentBuilder;
use slim_datapath::api::{ProtoMessage, ProtoName};
use slim_service::{Service, ServiceBuilder, app::App};
use slim_session::{Notification, SessionError, session_controller::SessionController};
use tokio::{
    sync::{Mutex, mpsc, watch},
    time::timeout,
};

pub type Invitations = mpsc::Receiver<Result<Notification, SessionError>>;

fn service() -> Result<Service> {
    slim_config::tls::provider::initialize_crypto_provider();
    Ok(ServiceBuilder::new().build("example".into())?)
}

/// Serves on loopback until it is dropped.
pub struct Node {
    pub url: String,
    _service: Service,
}

impl Node {
    pub async fn start() -> Result<Self> {
        let free = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        Self::start_at(&free.to_string(), json!({ "insecure": true })).await
    }

    pub async fn start_at(address: &str, tls: Value) -> Result<Self> {
        let service = service()?;
        service
            .run_server(&serde_json::from_value(json!({ "endpoint": address, "tls": tls }))?)
            .await?;
        Ok(Self { url: format!("http://{address}"), _service: service })
    }
}

pub async fn credentials(name: &str, auth: Value) -> Result<Credentials> {
    let name = name.parse().map_err(anyhow::Error::msg)?;
    Ok(Credentials::new(&serde_json::from_value(auth)?, &name).await?)
}

/// An app that is subscribed under its name. Dropping it cuts its connection, without a goodbye.
pub struct Online<V: Verifier + Clone + Send + Sync + 'static> {
    pub service: Service,
    pub app: Arc<App<AuthProvider, V>>,
    pub connection: u64,
}

impl<V: Verifier + Clone + Send + Sync + 'static> Online<V> {
    pub async fn connect(
        node: &str,
        name: &str,
        provider: AuthProvider,
        verifier: V,
    ) -> Result<(Self, Invitations)> {
        let service = service()?;
        let config =
            serde_json::from_value(json!({ "endpoint": node, "tls": { "insecure": true } }))?;
        let connection = service.connect(&config).await?;
        let (app, invitations) =
            service.create_app(&ProtoName::parse_name(name)?, provider, verifier)?;
        app.subscribe(app.app_name(), Some(connection)).await?;
        Ok((Self { service, app: Arc::new(app), connection }, invitations))
    }
}

/// An agent in a channel. A moderator may replace the channel's session, so it takes up each
/// invitation and speaks in the latest.
pub struct Participant {
    pub name: String,
    pub online: Online<Trust>,
    pub session: watch::Receiver<Option<Arc<SessionController>>>,
    heard: Mutex<mpsc::UnboundedReceiver<String>>,
}

impl Participant {
    pub async fn connect(
        node: &str,
        name: &str,
        provider: AuthProvider,
        trust: Trust,
    ) -> Result<Self> {
        let (online, mut invitations) = Online::connect(node, name, provider, trust).await?;
        let ((latest, session), (ears, heard)) = (watch::channel(None), mpsc::unbounded_channel());
        tokio::spawn(async move {
            while let Some(Ok(Notification::NewSession(mut context))) = invitations.recv().await {
                let (latest, ears, id) = (latest.clone(), ears.clone(), context.session_id());
                latest.send_replace(context.session_arc());
                tokio::spawn(async move {
                    while let Some(message) = context.rx.recv().await {
                        message.ok().and_then(|it| ears.send(text_of(&it)?).ok());
                    }
                    latest.send_if_modified(|it| it.take_if(|it| it.id() == id).is_some());
                });
            }
        });
        Ok(Self { name: name.into(), online, session, heard: Mutex::new(heard) })
    }

    /// Whether it is in a channel, or out of one, before `patience` ends.
    pub async fn gets(&self, is_in: bool, patience: Duration) -> bool {
        let mut session = self.session.clone();
        timeout(patience, session.wait_for(|it| it.is_some() == is_in))
            .await
            .is_ok_and(|it| it.is_ok())
    }

    pub async fn say(&self, text: &str) -> Result<()> {
        let session = self.session.borrow().clone().context("it is in no channel")?;
        session.publish(session.dst(), text.into(), None, None).await?;
        Ok(())
    }

    pub async fn hear(&self, patience: Duration) -> Option<String> {
        timeout(patience, self.heard.lock().await.recv()).await.ok()?
    }
}

fn text_of(message: &ProtoMessage) -> Option<String> {
    String::from_utf8(message.get_payload()?.as_application_payload().ok()?.blob.clone()).ok()
}
