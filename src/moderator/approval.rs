//! Asking a channel's owner for the grant that a request lacks.

use std::time::Duration;

use agntcy_slim_proto::channel_manager::proto::v1::{
    ApprovalRequest, ApprovalResponse, ParticipantAction, approval_response::Decision,
};
use prost::Message;
use tokio::sync::Semaphore;

use super::{Action, Change, Refusal};
use crate::{
    primitives::SlimName,
    slim::{CallError, Caller},
};

/// The service and the method that an owner's endpoint registers.
pub const APPROVAL_RPC: (&str, &str) =
    ("channel_manager.proto.v1.ChannelOwnerApproval", "RequestApproval");
pub const APPROVAL_DEADLINE: Duration = Duration::from_secs(60);
/// No signature is needed to start one, and each holds an MLS session.
const MAX_WAITING: usize = 1024;

pub struct Approvals {
    caller: Caller,
    deadline: Duration,
    places: Semaphore,
}

impl Approvals {
    pub fn new(caller: Caller, deadline: Duration) -> Self {
        Self { caller, deadline, places: Semaphore::new(MAX_WAITING) }
    }

    pub(super) async fn ask(&self, owner: &SlimName, change: &Change) -> Result<Vec<u8>, Refusal> {
        let _place = self.places.try_acquire().map_err(|_| Refusal::TooManyApprovals)?;
        let action = match change.action {
            Action::Add => ParticipantAction::Add,
            Action::Delete => ParticipantAction::Delete,
        };
        let request = ApprovalRequest {
            channel_name: change.channel.clone(),
            participant_name: change.participant.clone(),
            action: action.into(),
            requester: change.requester.clone(),
        };
        let answer =
            self.caller.call(owner.clone(), APPROVAL_RPC, request.encode_to_vec(), self.deadline);
        let answer = answer.await.map_err(|error| match error {
            CallError::TimedOut => Refusal::OwnerSilent,
            CallError::Failed(cause) => Refusal::OwnerUnreachable(cause),
        })?;
        let answer = ApprovalResponse::decode(&answer[..]);
        match answer.map_err(|error| Refusal::OwnerUnintelligible(error.to_string()))?.decision {
            Some(Decision::Grant(grant)) => Ok(grant),
            Some(Decision::Denied(reason)) => Err(Refusal::Denied(reason)),
            None => Err(Refusal::OwnerUnintelligible("it has no decision".into())),
        }
    }
}
