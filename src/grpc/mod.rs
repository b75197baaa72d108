//! The Channel Manager's gRPC API. It translates, and holds no rules. A refusal travels in the
//! answer, never in the status.

mod callers;
mod server;

use std::sync::Arc;

use agntcy_slim_proto::channel_manager::proto::v1::{
    AddParticipantRequest, ChannelInfo, CommandResponse, CreateChannelRequest,
    DeleteChannelRequest, DeleteParticipantRequest, ListChannelsRequest, ListChannelsResponse,
    ListParticipantsRequest, ListParticipantsResponse,
    channel_manager_service_server::ChannelManagerService,
};
use tonic::{Request, Response, Status};

pub use self::server::Server;
use crate::moderator::{Action, Change, Create, Manager, Refusal};

type Answer<T> = Result<Response<T>, Status>;

/// How much of a caller's text reaches the log.
const LOGGED_CHARS: usize = 300;

struct Api(Arc<Manager>);

impl Api {
    /// In a task of its own, so that a caller who hangs up leaves nothing half done.
    async fn command<F>(
        &self,
        rpc: &'static str,
        run: impl FnOnce(Arc<Manager>) -> F,
    ) -> Answer<CommandResponse>
    where
        F: Future<Output = Result<(), Refusal>> + Send + 'static,
    {
        let done = tokio::spawn(run(self.0.clone())).await;
        let done =
            done.map_err(|_| Status::internal("the channel manager failed, and has logged why"))?;
        let error_msg = done.err().map(|refusal| refusal.to_string());
        if let Some(reason) = &error_msg {
            tracing::info!(
                rpc,
                reason = reason.chars().take(LOGGED_CHARS).collect::<String>(),
                "refused"
            );
        }
        Ok(Response::new(CommandResponse { success: error_msg.is_none(), error_msg }))
    }
}

#[tonic::async_trait]
impl ChannelManagerService for Api {
    async fn create_channel(
        &self,
        request: Request<CreateChannelRequest>,
    ) -> Answer<CommandResponse> {
        let request = request.into_inner();
        let asked = Create {
            channel: request.channel_name,
            is_encrypted: request.mls_enabled,
            callback: request.owner_callback_name,
            ttl_seconds: request.ttl_seconds,
            proof: request.owner_proof,
        };
        self.command("CreateChannel", |manager| async move { manager.create(asked).await }).await
    }

    async fn delete_channel(
        &self,
        request: Request<DeleteChannelRequest>,
    ) -> Answer<CommandResponse> {
        let DeleteChannelRequest { channel_name, owner_proof } = request.into_inner();
        let delete = |manager: Arc<Manager>| async move {
            manager.delete(&channel_name, owner_proof.as_deref()).await
        };
        self.command("DeleteChannel", delete).await
    }

    async fn add_participant(
        &self,
        request: Request<AddParticipantRequest>,
    ) -> Answer<CommandResponse> {
        let requester = callers::requester(request.extensions());
        let AddParticipantRequest { channel_name: channel, participant_name: participant, grant } =
            request.into_inner();
        let asked = Change { action: Action::Add, channel, participant, grant, requester };
        self.command("AddParticipant", |manager| async move { manager.change(asked).await }).await
    }

    async fn delete_participant(
        &self,
        request: Request<DeleteParticipantRequest>,
    ) -> Answer<CommandResponse> {
        let requester = callers::requester(request.extensions());
        let DeleteParticipantRequest {
            channel_name: channel,
            participant_name: participant,
            grant,
        } = request.into_inner();
        let asked = Change { action: Action::Delete, channel, participant, grant, requester };
        self.command("DeleteParticipant", |manager| async move { manager.change(asked).await })
            .await
    }

    async fn list_channels(&self, _: Request<ListChannelsRequest>) -> Answer<ListChannelsResponse> {
        let channels = self.0.channels(|name, charter| ChannelInfo {
            channel_name: name.as_str().into(),
            owner: charter.owner.clone(),
            expires_at: charter.expires_at,
        });
        let channel_name = channels.iter().map(|it| it.channel_name.clone()).collect();
        Ok(Response::new(ListChannelsResponse {
            success: true,
            error_msg: None,
            channel_name,
            channels,
        }))
    }

    async fn list_participants(
        &self,
        request: Request<ListParticipantsRequest>,
    ) -> Answer<ListParticipantsResponse> {
        let listed = self.0.participants(&request.get_ref().channel_name);
        Ok(Response::new(ListParticipantsResponse {
            success: listed.is_ok(),
            error_msg: listed.as_ref().err().map(Refusal::to_string),
            participant_name: listed.iter().flatten().map(|it| it.to_proto().to_string()).collect(),
        }))
    }
}
