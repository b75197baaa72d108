//! What a moderator lets through to the library.
//!
//! The library checks that a command is signed by some trusted key, and by default no more. Any such
//! key could rejoin in a member's place, or strike a member off the roster and leave it its keys.
//! So a command counts only if it is from a member or the invitee, and speaks for its sender alone.

use serde_json::Value;
use slim_auth::{identity_claims::IdentityClaims, traits::Verifier};
use slim_datapath::{
    api::{CommandPayload, ProtoMessage, ProtoName, ProtoSessionMessageType as Kind},
    messages::utils::{LEAVE_REPLY_SENT, LEAVING_SESSION},
};
use slim_session::name_id::app_id;

use super::{Address, Trust};

/// Without it, whoever overhears a reply could put its own key package in.
const PAYLOAD_SIGNATURE: &str = "slim-payload-sig";

/// Whether `sender`, whose name the message bears, may say this. The library checks the signatures.
pub fn passes(message: &ProtoMessage, sender: &Address, trust: &Trust) -> bool {
    let kind = message.get_session_message_type();
    if !kind.is_command_message() {
        return true;
    }
    let source = message.get_source();
    let is_sender = |named: Option<&ProtoName>| {
        named
            .and_then(Address::of)
            .is_some_and(|it| sender.covers(&it) && it.id == Some(source.id()))
    };
    let named = message.extract_command_payload().ok().and_then(|it| subject_of(kind, it));
    let speaks_for_itself = match kind {
        Kind::DiscoveryReply | Kind::GroupAck | Kind::Heartbeat => true,
        Kind::JoinReply | Kind::RejoinRequest | Kind::UpdateParticipantState => is_sender(named),
        Kind::LeaveRequest => {
            message.contains_metadata(LEAVING_SESSION)
                && !message.contains_metadata(LEAVE_REPLY_SENT)
        }
        _ => false,
    };
    let is_signed_whole =
        message.contains_metadata(PAYLOAD_SIGNATURE) || matches!(trust, Trust::Configured(_));
    speaks_for_itself && is_signed_whole && holder_id(message, trust) == Some(source.id())
}

/// The participant that a command is about.
fn subject_of(kind: Kind, payload: &CommandPayload) -> Option<&ProtoName> {
    match kind {
        Kind::JoinReply => {
            payload.as_join_reply_payload().ok()?.participant.as_ref()?.name.as_ref()
        }
        Kind::RejoinRequest => payload.as_rejoin_request_payload().ok()?.participant.as_ref(),
        _ => payload.as_update_participant_state_payload().ok()?.participant.as_ref(),
    }
}

/// The id that belongs to the identity in the message's token.
fn holder_id(message: &ProtoMessage, trust: &Trust) -> Option<u128> {
    let claims: Value = trust.try_get_claims(message.get_identity()).ok()?;
    Some(app_id(&IdentityClaims::from_json(&claims).ok()?.subject))
}
