//! The forward-auth endpoint, which a proxy asks about every request.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header::AUTHORIZATION},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, error::ApiError, extract::Query};
use crate::{
    gate::Refused,
    identity::{Audience, BadPass},
    room::ChannelId,
    wire::{AGENT_WALLET, Cleared, Refusal},
};

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct Door {
    channel_id: String,
    /// The name of the guarded service, exactly as its agents give it when they ask for a pass.
    audience: String,
}

/// Check a member pass.
///
/// The pass goes in `Authorization: Bearer`. The answer is from the live roster, so a removal
/// bites on the very next request.
#[utoipa::path(get, path = "/api/skyeskiff/door", operation_id = "checkPass", tag = "door",
    params(Door),
    security(("pass" = [])),
    responses(
        (status = 200, description = "A current member, whose receipt is unexpired.", body = Cleared,
            headers(("X-Agent-Wallet" = String, description = "The member's wallet, in lower case."))),
        (status = 400, description = "A parameter is missing.", body = Refusal),
        (status = 401, description = "The pass is missing, forged or expired, or is for another room or audience.", body = Refusal),
        (status = 403, description = "No member, an expired receipt, or a paused watch.", body = Refusal),
        (status = 503, description = "The store is unavailable.", body = Refusal),
    ))]
pub async fn door(
    State(app): State<App>,
    Query(door): Query<Door>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let (channel, audience) =
        (ChannelId::or_unknown(&door.channel_id), Audience::new(door.audience)?);
    let pass = bearer(&headers).ok_or(Refused::BadPass(BadPass::Missing))?;
    let wallet = app.gate.door(channel, &audience, pass).await?;
    Ok(([(AGENT_WALLET, wallet.to_string())], Json(Cleared { wallet })).into_response())
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
