//! The two pages for people: a room's, and the API reference. All their assets are in the binary.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{
        HeaderName, StatusCode,
        header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS},
    },
    middleware::map_response,
    response::{Html, IntoResponse, Redirect, Response},
    routing::get,
};
use serde::Serialize;
use serde_with::skip_serializing_none;
use utoipa_swagger_ui::Config;

use super::{App, error::ApiError, no_such_path, views};
use crate::{
    primitives::{Timestamp, Wallet},
    room::{ChannelId, RoomError, SessionId},
    wire::{WatchStatus, Words},
};

/// A room's URL lets its reader in, so it goes to no other site and into no index.
const HEADERS: [(HeaderName, &str); 4] = [
    (
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (REFERRER_POLICY, "no-referrer"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (HeaderName::from_static("x-robots-tag"), "noindex"),
];

pub fn routes() -> Router<App> {
    let asset = |kind, text: &'static str| get(([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/rooms/{channelId}", get(room))
        .route("/rooms/{channelId}/view", get(view))
        .route("/assets/room.js", asset("text/javascript; charset=utf-8", include_str!("room.js")))
        .route("/assets/room.css", asset("text/css; charset=utf-8", include_str!("room.css")))
        .route("/", get(Redirect::temporary("docs/")))
        .route("/docs", get(Redirect::temporary("docs/")))
        .route("/docs/", get(|| reference(Path(String::new()))))
        .route("/docs/{file}", get(reference))
        .route_layer(map_response(async |response: Response| (HEADERS, response)))
}

/// The same text for every room. Its script asks for the rest, and writes it as text.
async fn room(State(app): State<App>, Path(channel): Path<String>) -> Result<Response, ApiError> {
    let room = app.gate.room(ChannelId::or_unknown(&channel).session()).await?;
    let status = if room.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    Ok((status, Html(include_str!("room.html"))).into_response())
}

/// For `room.js` alone. A session read would cost 12 KB a member, to learn two times.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct View {
    rule: Words,
    session_id: Option<SessionId>,
    capacity: usize,
    expires_at: Timestamp,
    epoch: u64,
    watch: Option<WatchStatus>,
    members: Vec<Seat>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Seat {
    wallet: Wallet,
    checked_at: Timestamp,
    expires_at: Timestamp,
}

async fn view(State(app): State<App>, Path(channel): Path<String>) -> Result<Json<View>, ApiError> {
    let room = app
        .gate
        .room_to_show(ChannelId::or_unknown(&channel).session())
        .await?
        .ok_or(RoomError::NotFound)?;
    let seats = room.members.iter().map(|it| Seat {
        wallet: it.wallet(),
        checked_at: it.checked_at,
        expires_at: it.receipt_expires_at,
    });
    Ok(Json(View {
        rule: views::requirements(&room.terms).in_words(),
        session_id: room.session(),
        capacity: room.terms.capacity,
        expires_at: room.terms.expires_at,
        epoch: room.progress.epoch,
        watch: views::watch_status(&app, &room),
        members: seats.collect(),
    }))
}

async fn reference(Path(file): Path<String>) -> Response {
    // Without these two it would ask an outside validator, and offer to load any URL.
    let config =
        Config::from("../.well-known/openapi.json").validator_url("none").use_base_layout();
    let Some(file) = utoipa_swagger_ui::serve(&file, Arc::new(config)).ok().flatten() else {
        return no_such_path().await.into_response();
    };
    ([(CONTENT_TYPE, file.content_type)], file.bytes).into_response()
}
