//! A room's events, as server-sent events.

use std::convert::Infallible;

use axum::{
    extract::State,
    http::HeaderMap,
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, error::ApiError, extract::Query};
use crate::{
    gate::{Logged, Requester},
    primitives::Invalid,
    room::ChannelId,
    wire::{LAST_EVENT_ID, Refusal},
};

/// Tells nginx to pass each event on at once.
const UNBUFFERED: (&str, &str) = ("x-accel-buffering", "no");

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct Subscription {
    channel_id: String,
    /// Start after this epoch, unless there is a `Last-Event-ID`. The default is the present one.
    after: Option<u64>,
}

/// Listen to a room.
///
/// Events are named `joined`, `started`, `ejected`, `kicked`, `left`, `reverified`, `moved` and `closed`.
/// Each one's id is the room's epoch after it. Its data is JSON, in the schema `RoomEvent`.
#[utoipa::path(get, path = "/api/skyeskiff/events", operation_id = "listenToRoom", tag = "door",
    params(
        Subscription,
        ("Last-Event-ID" = Option<String>, Header, nullable = false, description = "Resume after this event."),
    ),
    responses(
        (status = 200, description = "The stream, which ends after `closed`.", body = String, content_type = "text/event-stream"),
        (status = 400, description = "The position is not one of this room's epochs.", body = Refusal),
        (status = 404, description = "No such room, or it has ended and there is no more to tell.", body = Refusal),
        (status = 429, description = "Too many listeners.", body = Refusal),
        (status = 503, description = "The store is unavailable.", body = Refusal),
    ))]
pub async fn events(
    State(app): State<App>,
    Query(subscription): Query<Subscription>,
    requester: Requester,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let after = last_event_id(&headers)?.or(subscription.after);
    let id = ChannelId::or_unknown(&subscription.channel_id).session();
    let (epoch, events) = app.gate.listen(requester, id, after).await?;
    // An id with no data is no event. It gives a client that is cut off early a place to resume.
    let opening = match after {
        None => Event::default().id(epoch.to_string()),
        Some(_) => Event::default().comment("resumed"),
    };
    let frame = |Logged { epoch, kind, json }| {
        Event::default().id(epoch.to_string()).event(kind.name()).data(json)
    };
    let frames = stream::iter([opening]).chain(events.map(frame)).map(Ok::<_, Infallible>);
    Ok(([UNBUFFERED], Sse::new(frames).keep_alive(KeepAlive::default())).into_response())
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<u64>, Invalid> {
    let Some(id) = headers.get(LAST_EVENT_ID).filter(|id| !id.is_empty()) else { return Ok(None) };
    let epoch = id.to_str().ok().and_then(|id| id.parse().ok());
    epoch.map(Some).ok_or_else(|| Invalid::field("Last-Event-ID", "must be the id of an event"))
}
