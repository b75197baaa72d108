//! Answers that list a room's agents.
//!
//! Receipts are copied from the store without being parsed, a page at a time, so a room of
//! thousands is streamed and never held in memory whole.

use std::sync::Arc;

use axum::{
    body::Body,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::{App, budget::Share, error::ApiError, extract::Detail};
use crate::{
    gate::Gate,
    primitives::{SlimIdentity, json},
    receipt::Receipt,
    room::{Member, Room},
    store::StoreError,
    wire::{Agent, SignedRoster, SlimMember, SlimState},
};

const PAGE_BYTES: usize = 256 << 10;
const OPENING: &[u8] = br#"{"agents":["#;

pub fn signed(gate: &Gate, room: &Room) -> SignedRoster {
    SignedRoster { epoch: room.progress.epoch, roster: gate.signed_roster(room) }
}

/// Sends `answer`, whose first field is an empty `agents`, with the room's agents in that field.
pub async fn respond(
    app: &App,
    room: Arc<Room>,
    detail: Detail,
    answer: &impl Serialize,
) -> Result<Response, ApiError> {
    let ending = json::to_vec(answer).split_off(OPENING.len());
    let mut pages = Pages { app: app.clone(), room, detail, ending, sent: 0, is_empty: true };

    // The first page is read before the status is sent, so most failures can still be a 503.
    let first = pages.next(OPENING.to_vec()).await?;
    let body = if pages.is_done() {
        Body::from(first)
    } else {
        let rest = stream::try_unfold(pages, async |mut pages| {
            if pages.is_done() {
                return Ok::<_, StoreError>(None);
            }
            Ok(Some((pages.next(Vec::new()).await?, pages)))
        });
        Body::from_stream(stream::iter([Ok(first)]).chain(rest))
    };
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

/// It holds its share of the budget until it has been sent.
struct Page {
    bytes: Vec<u8>,
    _share: Share,
}

impl AsRef<[u8]> for Page {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

struct Pages {
    app: App,
    room: Arc<Room>,
    detail: Detail,
    ending: Vec<u8>,
    /// How many members have had their turn.
    sent: usize,
    is_empty: bool,
}

impl Pages {
    fn is_done(&self) -> bool {
        self.sent == self.room.members.len()
    }

    async fn next(&mut self, mut page: Vec<u8>) -> Result<Bytes, StoreError> {
        let waiting = &self.room.members[self.sent..];
        let bytes_each = self.bytes_each();
        let members = &waiting[..waiting.len().min(PAGE_BYTES.div_ceil(bytes_each))];
        let share =
            self.app.answer_budget.take(self.detail.requester, members.len() * bytes_each).await;
        if self.detail.has_receipts {
            let receipts = self.app.gate.receipts(self.room.id(), members).await?;
            page.reserve(receipts.iter().flatten().map(|it| it.bytes().len() + 256).sum());
            // A member whose receipt has gone was removed a moment ago, and is not shown.
            for (member, receipt) in members.iter().zip(&receipts).filter(|(_, it)| it.is_some()) {
                write_agent(&mut page, &mut self.is_empty, &self.room, member, receipt.as_ref());
            }
        } else {
            members
                .iter()
                .for_each(|it| write_agent(&mut page, &mut self.is_empty, &self.room, it, None));
        }
        self.sent += members.len();
        if self.is_done() {
            page.append(&mut self.ending);
        }
        Ok(Bytes::from_owner(Page { bytes: page, _share: share }))
    }

    /// A guess. Merkle proofs make a receipt several times larger.
    fn bytes_each(&self) -> usize {
        match (self.detail.has_receipts, self.room.terms.with_proofs) {
            (false, _) => 256,
            (true, false) => 14 << 10,
            (true, true) => 64 << 10,
        }
    }
}

fn write_agent(
    page: &mut Vec<u8>,
    is_first: &mut bool,
    room: &Room,
    member: &Member,
    receipt: Option<&Receipt>,
) {
    if !std::mem::take(is_first) {
        page.push(b',');
    }
    let (wallet, wallets) = (member.wallet(), member.agent.wallets);
    let slim = member.agent.slim.clone().map(|SlimIdentity { participant, did }| {
        let has_joined = room.progress.slim.joined.contains(&member.admission);
        let state = if has_joined { SlimState::Joined } else { SlimState::Invited };
        SlimMember { participant, did, state }
    });
    page.extend(json::to_vec(&Agent { wallet, wallets, slim, attestation: None }));
    if let Some(receipt) = receipt {
        page.pop();
        page.extend(br#","attestation":"#);
        page.extend(receipt.bytes());
        page.push(b'}');
    }
}
