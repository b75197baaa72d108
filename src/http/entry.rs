//! Getting in: challenge, declare and join.

use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};

use super::{
    App,
    error::ApiError,
    extract::{Detail, Post, Query},
    openapi::{PaidCallErrors, SignedCallErrors, SignedCallHeaders},
    roster,
};
use crate::{
    gate::Answer,
    identity::CHALLENGE_LIFETIME,
    receipt::Receipt,
    room::{ChannelId, Declaration, Outcome, RoomError},
    wire::{
        ChallengeAnswer, ChallengeRequest, DeclareRequest, Declared, Forbidden, JoinAnswer,
        JoinRequest, JoinedLive, JoinedWaiting, NotMet, Refusal, RoomStatus,
    },
};

/// Ask for a one-time challenge.
///
/// It serves one wallet and one action, once, within 120 seconds. A wallet may have several open.
#[utoipa::path(post, path = "/api/skyeskiff/challenge", tag = "rooms",
    request_body = ChallengeRequest,
    responses(
        (status = 200, description = "The message to sign.", body = ChallengeAnswer),
        (status = 400, description = "A field was rejected.", body = Refusal),
        (status = 413, description = "The body is larger than 256 KiB.", body = Refusal),
        (status = 429, description = "Too many challenges from this requester.", body = Refusal),
        (status = 503, description = "The store is unavailable.", body = Refusal),
    ))]
pub async fn challenge(
    State(app): State<App>,
    post: Post,
) -> Result<Json<ChallengeAnswer>, ApiError> {
    let (ChallengeRequest { wallet, action, channel_id }, origin) = post.decode()?;
    let challenge = app.gate.challenge(origin.requester, wallet, action, channel_id).await?;
    Ok(Json(ChallengeAnswer {
        message: challenge.message,
        nonce: format!("{:x}", challenge.nonce),
        expires_in_sec: CHALLENGE_LIFETIME.as_secs(),
    }))
}

/// Open a room.
///
/// The creator is checked first, and is the room's first member.
#[utoipa::path(post, path = "/api/skyeskiff/declare", tag = "rooms",
    params(SignedCallHeaders),
    request_body = DeclareRequest,
    responses(
        (status = 200, description = "The room is open.", body = Declared),
        (status = 403, description = "The creator does not qualify. No room is opened.", body = NotMet),
        PaidCallErrors,
        SignedCallErrors,
    ))]
pub async fn declare(State(app): State<App>, post: Post) -> Result<Response, ApiError> {
    let (request, origin): (DeclareRequest, _) = post.decode()?;
    let caller = origin.signed(request.wallet, request.nonce, request.signature);
    let declared = Declaration {
        conditions: request.conditions,
        capacity: request.capacity,
        auto_start: request.auto_start.unwrap_or_default(),
        expires_in_secs: request.expires_in,
        policy: request.reverify_policy.unwrap_or_default(),
        allow: request.allow,
        entry_budget: request.entry_budget,
    };
    let Answer { outcome, room } = app.gate.declare(caller, declared).await?;
    if let Outcome::NotMet(receipt) = outcome {
        return Ok(not_met(receipt));
    }
    let room = room.ok_or(RoomError::NotFound)?;
    let terms = &room.terms;
    let declared = Declared {
        channel_id: terms.channel,
        conditions_hash: terms.conditions_hash.to_string(),
        capacity: terms.capacity,
        reverify_policy: terms.policy,
        expires_at: terms.expires_at,
        session_id: room.session(),
    };
    Ok(Json(declared).into_response())
}

/// Join a room.
///
/// The session starts with the join that fills the room. Earlier joiners find its id by reading
/// the room with `channelId`.
#[utoipa::path(post, path = "/api/skyeskiff/join", tag = "rooms",
    params(Detail, SignedCallHeaders),
    request_body = JoinRequest,
    responses(
        (status = 200, description = "The agent is in.", body = JoinAnswer),
        (status = 403, description = "A signed \"not met\", or the wallet is kicked or not invited.", body = Forbidden),
        (status = 404, description = "No such room.", body = Refusal),
        PaidCallErrors,
        SignedCallErrors,
    ))]
pub async fn join(
    State(app): State<App>,
    Query(detail): Query<Detail>,
    post: Post,
) -> Result<Response, ApiError> {
    let (request, origin): (JoinRequest, _) = post.decode()?;
    let caller = origin.signed(request.wallet, request.nonce, request.signature);
    let Answer { outcome, room } =
        app.gate.join(caller, ChannelId::or_unknown(&request.channel_id)).await?;
    if let Outcome::NotMet(receipt) = outcome {
        return Ok(not_met(receipt));
    }
    let room = room.ok_or(RoomError::NotFound)?;
    let (reverify_policy, expires_at) = (room.terms.policy, room.terms.expires_at);
    let Some(session_id) = room.session() else {
        let waiting = JoinedWaiting {
            status: RoomStatus::Waiting,
            agents_joined: room.members.len(),
            capacity: room.terms.capacity,
            reverify_policy,
            expires_at,
        };
        return Ok(Json(waiting).into_response());
    };
    let jwks_url = app.gate.jwks_url().to_owned();
    let live = JoinedLive { agents: Vec::new(), session_id, expires_at, reverify_policy, jwks_url };
    roster::respond(&app.gate, room, detail, &live).await
}

fn not_met(attestation: Receipt) -> Response {
    (StatusCode::FORBIDDEN, Json(NotMet { pass: false, attestation })).into_response()
}
