//! Calling another app over SlimRPC.

use std::{sync::Arc, time::Duration};

use slim_auth::auth_provider::{AuthProvider, AuthVerifier};
use slim_rpc::RpcCode;
use slim_service::app::App;
use slim_session::Notification;
use tokio_util::task::AbortOnDropHandle;

use super::{Address, Credentials, Node, SlimError};
use crate::primitives::SlimName;

#[derive(Debug)]
pub enum CallError {
    TimedOut,
    Failed(SlimError),
}

pub struct Caller {
    app: Arc<App<AuthProvider, AuthVerifier>>,
    node: Arc<Node>,
    _declining: AbortOnDropHandle<()>,
}

impl Caller {
    pub async fn start(
        node: Arc<Node>,
        name: SlimName,
        Credentials { provider, verifier }: Credentials,
    ) -> Result<Self, SlimError> {
        let (app, mut invitations) = node
            .service
            .create_app(&Address::from(name).to_proto(), provider, verifier)
            .map_err(SlimError::of)?;
        app.subscribe(app.app_name(), Some(node.connection)).await.map_err(SlimError::of)?;
        // The library takes up every invitation, and stalls if nobody hears of them.
        let declining = tokio::spawn(async move {
            while let Some(notification) = invitations.recv().await {
                if let Ok(Notification::NewSession(context)) = notification {
                    context.session_arc().map(|session| session.close());
                }
            }
        });
        Ok(Self { app: Arc::new(app), node, _declining: AbortOnDropHandle::new(declining) })
    }

    pub async fn call(
        &self,
        callee: SlimName,
        (service, method): (&str, &str),
        request: Vec<u8>,
        deadline: Duration,
    ) -> Result<Vec<u8>, CallError> {
        let callee = Arc::new(Address::from(callee).to_proto());
        let connection = Some(self.node.connection);
        let line = slim_rpc::Channel::new_with_connection(self.app.clone(), callee, connection);
        let answer = line.unary(service, method, request, Some(deadline), None);
        let answer = tokio::time::timeout(deadline, answer).await;
        // Dropping it would leave its session open.
        tokio::spawn(async move { line.close(None).await });
        match answer {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(error)) if error.code() != RpcCode::DeadlineExceeded => {
                Err(CallError::Failed(SlimError::of(error)))
            }
            _ => Err(CallError::TimedOut),
        }
    }
}
