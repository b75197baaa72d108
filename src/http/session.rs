//! A room once it is open: the two reads, re-verify, kick, leave and pass.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;

use super::{
    App,
    error::ApiError,
    extract::{Detail, DetailQuery, Post, Query},
    openapi::{PaidCallErrors, SignedCallErrors, SignedCallHeaders},
    recent::Sources,
    roster::{self, Listing},
    views::{requirements, slim, status, watch_status},
};
use crate::{
    gate::Answer,
    identity::{Audience, Pass},
    primitives::Invalid,
    room::{ChannelId, Ejected, Outcome, Room, RoomError, SessionId},
    wire::{
        EjectedReceipt, KickRequest, Kicked, LeaveRequest, Left, MemberPass, NoSession,
        PassRequest, Refusal, ReverifyRequest, Session, SessionActionAnswer, SessionRead,
        SessionRequest,
    },
};

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct Lookup {
    /// A session id: gives the roster and its receipts.
    id: Option<String>,
    /// A channel id, instead: gives the room's status, and its session id once there is one.
    channel_id: Option<String>,
}

/// Read a session, or a room's status.
///
/// The answer is never stale, but a receipt shows only the moment of its check.
#[utoipa::path(get, path = "/api/skyeskiff/session", operation_id = "readSession", tag = "rooms",
    params(Lookup, DetailQuery),
    responses(
        (status = 200, description = "An unknown or expired session is `{ \"valid\": false }`.", body = SessionRead),
        (status = 400, description = "Neither id was given, or both.", body = Refusal),
        (status = 404, description = "No room has this channel id.", body = Refusal),
        (status = 503, description = "The store is unavailable.", body = Refusal),
    ))]
pub async fn read_session(
    State(app): State<App>,
    Query(lookup): Query<Lookup>,
    detail: Detail,
) -> Result<Response, ApiError> {
    match (lookup.id, lookup.channel_id) {
        (Some(id), None) => {
            session(&app, app.gate.room_to_show(SessionId::or_unknown(&id)).await?, detail, None)
                .await
        }
        (None, Some(channel)) => {
            let room = app.gate.room_to_show(ChannelId::or_unknown(&channel).session()).await?;
            Ok(Json(status(&app, room.as_deref().ok_or(RoomError::NotFound)?)).into_response())
        }
        _ => Err(Invalid::whole("give either ?id=ses_… or ?channelId=ch_…").into()),
    }
}

/// Re-verify, kick, leave, or get a member pass.
///
/// A re-verify checks every member again, and only a signed "not met" removes one. If any check
/// cannot complete, nobody is removed. Only the creator kicks, and a kicked wallet stays out.
/// When the creator leaves, the room closes. A pass is free, and shows one audience that the
/// agent speaking to it is this member.
#[utoipa::path(post, path = "/api/skyeskiff/session", operation_id = "actOnSession", tag = "rooms",
    params(DetailQuery, SignedCallHeaders),
    request_body = SessionRequest,
    responses(
        (status = 200, description = "Done.", body = SessionActionAnswer),
        (status = 403, description = "The wallet may not do this.", body = Refusal),
        (status = 404, description = "No such room, or no such member to kick.", body = Refusal),
        PaidCallErrors,
        SignedCallErrors,
    ))]
pub async fn act_on_session(
    State(app): State<App>,
    detail: Detail,
    post: Post,
) -> Result<Response, ApiError> {
    let action = post.body.get("action").filter(|action| !action.is_null());
    // A kick or a leave that lacks its action would otherwise be told that it lacks a session id.
    let is_by_channel = post.body.contains_key("channelId") && !post.body.contains_key("sessionId");
    match action.map_or((!is_by_channel).then_some("reverify"), Value::as_str) {
        Some("reverify") => reverify(app, post, detail).await,
        Some("kick") => Ok(Json(kick(app, post).await?).into_response()),
        Some("leave") => Ok(Json(leave(app, post).await?).into_response()),
        Some("pass") => Ok(Json(pass(app, post).await?).into_response()),
        _ => Err(Invalid::field("action", "must be given as reverify, kick, leave or pass").into()),
    }
}

async fn reverify(app: App, post: Post, detail: Detail) -> Result<Response, ApiError> {
    let (request, origin): (ReverifyRequest, _) = post.decode()?;
    let caller = origin.signed(request.wallet, request.nonce, request.signature);
    let Answer { outcome, room } =
        app.gate.reverify(caller, SessionId::or_unknown(&request.session_id)).await?;
    let ejected = if let Outcome::Rechecked(ejected) = outcome { ejected } else { Vec::new() };
    session(&app, room, detail, Some(ejected)).await
}

async fn kick(app: App, post: Post) -> Result<Kicked, ApiError> {
    let (request, origin): (KickRequest, _) = post.decode()?;
    let caller = origin.signed(request.creator_wallet, request.nonce, request.signature);
    let channel = ChannelId::or_unknown(&request.channel_id);
    let Answer { room, .. } = app.gate.kick(caller, channel, request.wallet).await?;
    Ok(Kicked {
        kicked: request.wallet,
        remaining_agents: headcount(room.as_deref()),
        channel_closed: room.is_none().then_some(true),
    })
}

async fn leave(app: App, post: Post) -> Result<Left, ApiError> {
    let (request, origin): (LeaveRequest, _) = post.decode()?;
    let caller = origin.signed(request.wallet, request.nonce, request.signature);
    let Answer { outcome, room } =
        app.gate.leave(caller, ChannelId::or_unknown(&request.channel_id)).await?;
    Ok(Left {
        left: request.wallet,
        remaining_agents: (!matches!(outcome, Outcome::Closed))
            .then_some(headcount(room.as_deref())),
        channel_closed: room.is_none().then_some(true),
    })
}

async fn pass(app: App, post: Post) -> Result<MemberPass, ApiError> {
    let (request, origin): (PassRequest, _) = post.decode()?;
    let caller = origin.signed(request.wallet, request.nonce, request.signature);
    let (channel, audience) =
        (ChannelId::or_unknown(&request.channel_id), Audience::new(request.audience)?);
    let Pass { token, expires_at } = app.gate.pass(caller, channel, audience).await?;
    Ok(MemberPass { pass: token, expires_at })
}

fn headcount(room: Option<&Room>) -> usize {
    room.map_or(0, |room| room.members.len())
}

/// `ejected` is given after a re-verify, even if it is empty.
async fn session(
    app: &App,
    room: Option<Arc<Room>>,
    detail: Detail,
    ejected: Option<Vec<Ejected>>,
) -> Result<Response, ApiError> {
    let listed = |Ejected { wallet, receipt }| {
        (wallet, EjectedReceipt { wallet, attestation: detail.has_receipts.then_some(receipt) })
    };
    let (ejected, ejected_receipts) =
        ejected.map(|all| all.into_iter().map(listed).unzip()).unzip();
    let jwks_url = || app.gate.jwks_url().to_owned();

    let Some((issued_at, room)) = room.and_then(|room| Some((room.progress.started_at?, room)))
    else {
        let jwks_url = ejected.is_some().then(jwks_url);
        let ended = NoSession { valid: false, ejected, ejected_receipts, jwks_url };
        return Ok(Json(ended).into_response());
    };
    let (terms, roster, watch) =
        (&room.terms, app.gate.signed_roster(&room), watch_status(app, &room));
    let sources = ejected.is_none().then(|| Sources::of(&room, &roster, watch.clone(), detail));
    if let Some(bytes) = sources.as_ref().and_then(|it| app.recent_reads.get(it))
        && let Some(share) = app.answer_budget.try_take(Some(detail.requester), bytes.len())
    {
        return Ok(Listing::Whole(bytes, share).into_response());
    }
    let session = Session {
        agents: Vec::new(),
        valid: true,
        ejected,
        ejected_receipts,
        requirements: requirements(terms),
        capacity: terms.capacity,
        reverify_policy: terms.policy,
        roster: roster::blank(&room),
        slim: slim(app, &room),
        watch,
        issued_at,
        expires_at: terms.expires_at,
        jwks_url: jwks_url(),
    };
    let listing = roster::list(app, room, detail, &session, roster).await?;
    if let (Some(sources), Listing::Whole(bytes, _)) = (sources, &listing) {
        app.recent_reads.keep(sources, bytes.clone());
    }
    Ok(listing.into_response())
}
