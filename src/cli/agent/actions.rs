//! The actions whose answers need summing up.

use anyhow::Result;

use super::{
    requests::{Claim, Declare, Join},
    summary::Summary,
};
use crate::{
    client::{Client, Reader, Reverified, Verified, receipts::Judged, shorthand},
    condition::ChainId,
    primitives::{Clock, Invalid, SystemClock},
    room::{ChannelId, RoomId},
    wire::{Bought, JoinAnswer, RoomStatus},
};

pub struct Done {
    pub summary: Summary,
    /// The service's answer, if it has receipts.
    pub evidence: Option<Vec<u8>>,
}

impl Done {
    fn of<T>(verified: Verified<T>, sum_up: impl FnOnce(T, &[Judged]) -> Summary) -> Self {
        let Verified { answer, receipts, json } = verified;
        Self {
            summary: sum_up(answer, &receipts),
            evidence: (!receipts.is_empty()).then_some(json),
        }
    }

    /// The call has been paid for, so a read that fails only leaves the summary short.
    async fn with_status(mut self, reader: &Reader, channel: ChannelId) -> Self {
        if let Ok(status) = reader.status(channel).await {
            self.summary = self.summary.filled_from(status);
        }
        self.named(reader, Some(channel))
    }

    fn named(mut self, reader: &Reader, channel: Option<ChannelId>) -> Self {
        (self.summary.channel_id, self.summary.page) = (channel, channel.map(|it| reader.page(it)));
        self
    }
}

impl From<Summary> for Done {
    fn from(summary: Summary) -> Self {
        Self { summary, evidence: None }
    }
}

pub async fn declare(client: &Client, request: Declare) -> Result<Done> {
    let room = client.declare(request.into_fields()?).await?;
    let summary = Summary {
        session_id: room.session_id,
        expires_at: Some(room.expires_at),
        ..Summary::default()
    };
    Ok(Done::from(summary).with_status(&client.reader, room.channel_id).await)
}

pub async fn join(client: &Client, Join { room, fields }: Join) -> Result<Done> {
    let channel = room.channel(&client.reader)?;
    let joined = client.clone().showing(fields.unwrap_or_default()).join(channel).await?;
    let done = Done::of(joined, |answer, receipts| match answer {
        JoinAnswer::Waiting(_) => Summary::default(),
        JoinAnswer::Live(room) => Summary {
            epoch: Some(room.roster.epoch),
            rule: Some(room.requirements.in_words()),
            ..Summary::of_roster(room.session_id, &room.agents, receipts, SystemClock.now())
        },
    });
    Ok(done.with_status(&client.reader, channel).await)
}

pub async fn show(reader: &Reader, room: RoomId) -> Result<Done> {
    if let Some(channel) = room.channel()
        && let status = reader.status(channel).await?
        && status.status == RoomStatus::Waiting
    {
        return Ok(Done::from(Summary::default().filled_from(status)).named(reader, Some(channel)));
    }
    let (id, now) = (room.session(), SystemClock.now());
    let done = Done::of(reader.session(id).await?, |it, receipts| {
        Summary::of_session(id, it, receipts, now)
    });
    Ok(done.named(reader, room.channel()))
}

pub async fn reverify(client: &Client, room: RoomId) -> Result<Done> {
    if let Some(channel) = room.channel()
        && client.reader.status(channel).await?.status == RoomStatus::Waiting
    {
        return Err(Invalid::field(
            "room",
            "it is waiting for members, and can be re-verified once it is full",
        )
        .into());
    }
    let done = Done::of(client.reverify(room).await?, |answer, receipts| match answer {
        Reverified::Live(session) => {
            Summary::of_session(room.session(), *session, receipts, SystemClock.now())
        }
        Reverified::Emptied(ended) => {
            Summary { ejected: ended.ejected, channel_closed: Some(true), ..Summary::default() }
        }
    });
    Ok(done.named(&client.reader, room.channel()))
}

pub async fn claim(reader: &Reader, Claim { transaction, chain }: Claim) -> Result<Bought> {
    let chain = chain.as_deref().map_or(Ok(ChainId::BASE), shorthand::chain)?;
    Ok(reader.claim_credits(chain, transaction).await?)
}
