//! What a moderator lets through to the library.
//!
//! The library checks that a command is signed by some trusted key, and by default no more. Any such
//! key could rejoin in a member's place, or strike a member off the roster and leave it its keys.
//! So a command counts only if it is from a member or the invitee, and speaks for its sender alone.

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1, ED25519, UnparsedPublicKey, VerificationAlgorithm,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use prost::Message;
use serde_json::Value;
use slim_auth::{identity_claims::IdentityClaims, traits::Verifier};
use slim_datapath::{
    api::{
        CommandPayload, HeaderIntegrityAad, ProtoMessage, ProtoName,
        ProtoSessionMessageType as Kind,
    },
    messages::utils::{LEAVE_REPLY_SENT, LEAVING_SESSION},
};
use slim_session::name_id::app_id;

use super::{Address, Trust};

/// Without it, whoever overhears a reply could put its own key package in.
const PAYLOAD_SIGNATURE: &str = "slim-payload-sig";

/// Whether `sender`, whose name the message bears, may say this.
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
        Kind::DiscoveryReply | Kind::GroupAck | Kind::GroupNack | Kind::Heartbeat => true,
        Kind::JoinReply | Kind::RejoinRequest | Kind::UpdateParticipantState => is_sender(named),
        Kind::LeaveRequest => {
            message.contains_metadata(LEAVING_SESSION)
                && !message.contains_metadata(LEAVE_REPLY_SENT)
        }
        _ => false,
    };
    let is_signed_whole =
        message.contains_metadata(PAYLOAD_SIGNATURE) || matches!(trust, Trust::Configured(_));
    // Without MLS the library lets a wrong signature pass.
    let is_by_holder = |holder: IdentityClaims| {
        app_id(&holder.subject) == source.id() && is_signed_by(message, &holder).is_some()
    };
    speaks_for_itself && is_signed_whole && holder(message, trust).is_some_and(is_by_holder)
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

/// Whose token the message carries.
fn holder(message: &ProtoMessage, trust: &Trust) -> Option<IdentityClaims> {
    IdentityClaims::from_json(&trust.try_get_claims::<Value>(message.get_identity()).ok()?).ok()
}

fn is_signed_by(message: &ProtoMessage, holder: &IdentityClaims) -> Option<()> {
    let session = message.get_session_header();
    let signed = HeaderIntegrityAad {
        version: 1,
        source: Some(message.get_source()),
        destination: Some(message.get_dst()),
        identity: message.get_identity(),
        session_type: session.session_type,
        session_message_type: session.session_message_type,
        session_id: session.session_id,
        message_id: session.message_id,
        payload_type: String::new(),
    };
    let signature = message.get_slim_header().e2e_header_sig.as_ref()?;
    let key = BASE64_STANDARD.decode(&holder.public_key).ok()?;
    let scheme: &dyn VerificationAlgorithm =
        if key.len() == 32 { &ED25519 } else { &ECDSA_P256_SHA256_ASN1 };
    UnparsedPublicKey::new(scheme, key).verify(&signed.encode_to_vec(), signature).ok()
}
