//! Reading a challenge before signing it.

use url::Url;

use super::ClientError;
use crate::{
    identity::Message,
    wire::{ChallengeAnswer, ChallengeRequest},
};

/// The text must be the very one that this service would write for this request. So a service
/// cannot have us sign for another domain, wallet, action or room, or sign something else entirely.
pub fn ensure_as_asked(
    answer: &ChallengeAnswer,
    asked: &ChallengeRequest,
    service: &Url,
) -> Result<(), ClientError> {
    let field = |name| answer.message.lines().find_map(|line| line.strip_prefix(name));
    let expected = || {
        let message = Message {
            service,
            wallet: asked.wallet,
            action: asked.action,
            channel: asked.channel_id,
            nonce: answer.nonce.parse().ok()?,
            issued_at: field("Issued At: ")?.parse().ok()?,
            expires_at: field("Expiration Time: ")?.parse().ok()?,
        };
        Some(message.to_string())
    };
    if expected().as_ref() == Some(&answer.message) {
        return Ok(());
    }
    let named = field("URI: ").and_then(|uri| uri.parse::<Url>().ok());
    Err(ClientError::BadChallenge(match named.filter(|named| named.origin() != service.origin()) {
        Some(named) => format!(
            "it is for {named}, and not for {service}. If that is the service you mean, call it by that URL"
        ),
        None => {
            format!("it is no challenge of this service for {} to {}", asked.wallet, asked.action)
        }
    }))
}
