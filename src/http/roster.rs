//! Answers that list a room's agents.
//!
//! Receipts are copied from the store without being parsed, a page at a time, so a room of
//! thousands is streamed and never held in memory whole.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    http::{HeaderValue, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::time::timeout;

use super::{
    App,
    budget::{PATIENCE, Share},
    error::ApiError,
    extract::Detail,
};
use crate::{
    primitives::{SlimIdentity, json},
    receipt::Receipt,
    room::{Member, Room},
    store::StoreError,
    wire::{Agent, SignedRoster, SlimMember, SlimState},
};

const PAGE_BYTES: usize = 256 << 10;
const OPENING: &[u8] = br#"{"agents":["#;
const BLANK: &[u8] = br#""roster":"""#;

pub fn blank(room: &Room) -> SignedRoster {
    SignedRoster { epoch: room.progress.epoch, roster: String::new() }
}

pub enum Listing {
    /// It is one page.
    Whole(Bytes, Share),
    Streamed(Body),
}

impl IntoResponse for Listing {
    fn into_response(self) -> Response {
        let body = match self {
            Self::Whole(bytes, share) => Body::from(Page::of(bytes, share)),
            Self::Streamed(body) => body,
        };
        ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
    }
}

/// `answer` has an empty `agents` as its first field, and [`blank`] as its roster. Both are filled in.
pub async fn list(
    app: &App,
    room: Arc<Room>,
    detail: Detail,
    answer: &impl Serialize,
    roster: Arc<str>,
) -> Result<Listing, ApiError> {
    let mut fields = Bytes::from(json::to_vec(answer)).split_off(OPENING.len());
    let gap = fields.windows(BLANK.len()).rposition(|it| it == BLANK).expect("the roster is blank");
    // The roster grows with the room, so all who read it share one copy.
    let ending = [
        fields.split_to(gap + BLANK.len() - 1),
        Bytes::from_owner(Arc::<[u8]>::from(roster)),
        fields,
    ];
    let mut pages = Pages { app: app.clone(), room, detail, sent: 0, is_empty: true };

    // The first page is read before the status is sent, so most failures can still be a 503.
    let patience = if detail.is_read { PATIENCE } else { Duration::MAX };
    let share = timeout(patience, pages.share()).await.map_err(|_| ApiError::overloaded())?;
    let mut first = pages.next(OPENING.to_vec()).await?;
    if pages.is_done() {
        first.reserve_exact(ending.iter().map(Bytes::len).sum());
        ending.iter().for_each(|part| first.extend_from_slice(part));
        return Ok(Listing::Whole(first.into(), share));
    }
    let rest = stream::try_unfold(pages, async |mut pages| {
        if pages.is_done() {
            return Ok::<_, StoreError>(None);
        }
        let share = pages.share().await;
        let page = pages.next(Vec::new()).await?;
        Ok(Some((Page::of(page.into(), share), pages)))
    });
    let all = stream::iter([Ok(Page::of(first.into(), share))])
        .chain(rest)
        .chain(stream::iter(ending.map(Ok)));
    Ok(Listing::Streamed(Body::from_stream(all)))
}

/// It holds its share of the budget until it has been sent.
struct Page {
    bytes: Bytes,
    _share: Share,
}

impl Page {
    fn of(bytes: Bytes, share: Share) -> Bytes {
        Bytes::from_owner(Self { bytes, _share: share })
    }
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
    /// How many members have had their turn.
    sent: usize,
    is_empty: bool,
}

impl Pages {
    fn is_done(&self) -> bool {
        self.sent == self.room.members.len()
    }

    fn next_count(&self) -> usize {
        (self.room.members.len() - self.sent).min(PAGE_BYTES.div_ceil(self.bytes_each()))
    }

    /// For the next page.
    async fn share(&self) -> Share {
        self.app
            .answer_budget
            .take(self.detail.requester, self.next_count() * self.bytes_each())
            .await
    }

    async fn next(&mut self, mut page: Vec<u8>) -> Result<Vec<u8>, StoreError> {
        let members = &self.room.members[self.sent..][..self.next_count()];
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
        Ok(page)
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
    json::write(page, &Agent { wallet, wallets, slim, attestation: None });
    if let Some(receipt) = receipt {
        page.pop();
        page.extend(br#","attestation":"#);
        page.extend_from_slice(receipt.bytes());
        page.push(b'}');
    }
}
