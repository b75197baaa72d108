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
    extract::{Detail, DetailQuery, Origin, Post},
    openapi::{PaidCallErrors, SignedCallErrors, SignedCallHeaders},
    roster, views,
};
use crate::{
    gate::{Answer, Caller, Entrant},
    identity::CHALLENGE_LIFETIME,
    primitives::{Family, Invalid, Wallets, json},
    receipt::Receipt,
    room::{Application, ChannelId, Declaration, Outcome, RoomError},
    wire::{
        ChallengeAnswer, ChallengeRequest, DeclareRequest, Declared, EntrantFields, Forbidden,
        JoinAnswer, JoinFields, JoinRequest, JoinedLive, JoinedWaiting, NotMet, Refusal,
        RoomFields, RoomStatus,
    },
};

/// Ask for a one-time challenge.
///
/// It serves one wallet and one action, once, within 120 seconds. A wallet may have several open.
#[utoipa::path(post, path = "/api/skyeskiff/challenge", operation_id = "createChallenge", tag = "rooms",
    request_body = ChallengeRequest,
    responses(
        (status = 200, description = "The message to sign.", body = ChallengeAnswer),
        (status = 400, description = "A field was rejected.", body = Refusal),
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
#[utoipa::path(post, path = "/api/skyeskiff/declare", operation_id = "declareRoom", tag = "rooms",
    params(SignedCallHeaders),
    request_body = DeclareRequest,
    responses(
        (status = 200, description = "The room is open.", body = Declared),
        (status = 403, description = "The creator does not qualify. No room is opened.", body = NotMet),
        PaidCallErrors,
        SignedCallErrors,
    ))]
pub async fn declare(State(app): State<App>, post: Post) -> Result<Response, ApiError> {
    let (creator, post) = split(post)?;
    let request: RoomFields = json::decode(post.body)?;
    ensure_nothing_shown_in_vain(&creator, &request)?;
    let (caller, entrant) = entrant(creator, post.origin);
    let declared = Declaration {
        conditions: request.conditions,
        capacity: request.capacity,
        auto_start: request.auto_start.unwrap_or_default(),
        expires_in_secs: request.expires_in,
        policy: request.reverify_policy.unwrap_or_default(),
        allow: request.allow,
        entry_budget: request.entry_budget,
        rule: request.rule,
        standing: request.agent_standing,
        with_proofs: request.proof.is_some(),
        watch: request.watch.unwrap_or_default(),
    };
    let Answer { outcome, room } = app.gate.declare(caller, declared, entrant).await?;
    if let Outcome::NotMet(receipt) = outcome {
        return Ok(not_met(&app, receipt));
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
        slim: views::slim(&app, &room),
    };
    Ok(Json(declared).into_response())
}

/// Join a room.
///
/// The session starts with the join that fills the room. Earlier joiners find its id by reading
/// the room with `channelId`.
#[utoipa::path(post, path = "/api/skyeskiff/join", operation_id = "joinRoom", tag = "rooms",
    params(DetailQuery, SignedCallHeaders),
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
    detail: Detail,
    post: Post,
) -> Result<Response, ApiError> {
    let (agent, post) = split(post)?;
    let (request, origin): (JoinFields, _) = post.decode()?;
    let (caller, entrant) = entrant(agent, origin);
    let Answer { outcome, room } =
        app.gate.join(caller, ChannelId::or_unknown(&request.channel_id), entrant).await?;
    if let Outcome::NotMet(receipt) = outcome {
        return Ok(not_met(&app, receipt));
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
            slim: views::slim(&app, &room),
        };
        return Ok(Json(waiting).into_response());
    };

    let live = JoinedLive {
        agents: Vec::new(),
        session_id,
        expires_at,
        reverify_policy,
        requirements: views::requirements(&room.terms),
        roster: roster::blank(&room),
        slim: views::slim(&app, &room),
        jwks_url: app.gate.jwks_url().to_owned(),
    };
    let roster = app.gate.signed_roster(&room);
    Ok(roster::list(&app, room, detail, &live, roster).await?.into_response())
}

/// Takes the entrant's fields out of the body. serde's own flattening would lose the field paths.
fn split(mut post: Post) -> Result<(EntrantFields, Post), Invalid> {
    let is_set = |field: &&str| post.body.get(*field).is_some_and(|value| !value.is_null());
    if let Some(field) = ["xrplWallet", "bitcoinWallet", "stellarWallet"].into_iter().find(is_set) {
        return Err(Invalid::field(field, "cannot prove ownership, and is not accepted"));
    }
    let fields = EntrantFields::NAMES.iter().filter_map(|name| post.body.shift_remove_entry(*name));
    Ok((json::decode(fields.collect())?, post))
}

/// A creator who shows standing that the room does not ask for has forgotten to ask for it.
fn ensure_nothing_shown_in_vain(creator: &EntrantFields, room: &RoomFields) -> Result<(), Invalid> {
    let asked = room.agent_standing.as_ref();
    if creator.delegation.is_some() && asked.is_none_or(|it| it.delegated_by.is_none()) {
        return Err(Invalid::field("delegation", "is of no use without agentStanding.delegatedBy"));
    }
    if creator.agent_id.is_some() && asked.is_none_or(|it| it.registered_agent != Some(true)) {
        return Err(Invalid::field(
            "agentId",
            "is of no use without agentStanding.registeredAgent",
        ));
    }
    Ok(())
}

fn entrant(fields: EntrantFields, origin: Origin) -> (Caller, Entrant) {
    let EntrantFields { wallet, solana_wallet, sui_wallet, tron_wallet, .. } = fields;
    let application = Application {
        wallets: Wallets { wallet, solana_wallet, sui_wallet, tron_wallet },
        delegation: fields.delegation,
        manager: fields.delegation_manager.unwrap_or_default(),
        share_limits: fields.share_limits.unwrap_or(true),
        agent_id: fields.agent_id,
        slim: fields.slim,
    };
    let proofs = fields.wallet_proofs.unwrap_or_default();
    let tokens = [
        (Family::Solana, proofs.solana_wallet),
        (Family::Sui, proofs.sui_wallet),
        (Family::Tron, proofs.tron_wallet),
    ];
    let tokens = tokens.into_iter().filter_map(|(family, token)| Some((family, token?))).collect();
    (origin.signed(wallet, fields.nonce, fields.signature), Entrant { application, tokens })
}

fn not_met(app: &App, attestation: Receipt) -> Response {
    let jwks_url = app.gate.jwks_url().to_owned();
    (StatusCode::FORBIDDEN, Json(NotMet { pass: false, attestation, jwks_url })).into_response()
}
