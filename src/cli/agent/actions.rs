//! The actions whose answers need summing up.

use anyhow::Result;

use super::{
    requests::{Claim, Declare, Join, RoomName},
    summary::Summary,
};
use crate::{
    client::{Client, Reader, Reverified, Verified, receipts::Judged, shorthand},
    condition::ChainId,
    primitives::{Clock, SystemClock},
    room::ChannelId,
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
        status: Some(room.session_id.map_or(RoomStatus::Waiting, |_| RoomStatus::Active)),
        agents_joined: Some(1),
        capacity: Some(room.capacity),
        expires_at: Some(room.expires_at),
        slim: Some(room.slim),
        ..Summary::default()
    };
    Ok(Done::from(summary).named(&client.reader, Some(room.channel_id)))
}

pub async fn join(client: &Client, Join { room, fields }: Join) -> Result<Done> {
    let channel = room.channel()?;
    let joined = client.clone().showing(fields.unwrap_or_default()).join(channel).await?;
    let done = Done::of(joined, |answer, receipts| match answer {
        JoinAnswer::Waiting(room) => Summary {
            status: Some(room.status),
            agents_joined: Some(room.agents_joined),
            capacity: Some(room.capacity),
            expires_at: Some(room.expires_at),
            slim: Some(room.slim),
            ..Summary::default()
        },
        JoinAnswer::Live(room) => Summary {
            expires_at: Some(room.expires_at),
            epoch: Some(room.roster.epoch),
            rule: Some(room.requirements.in_words()),
            slim: Some(room.slim),
            ..Summary::of_roster(room.session_id, &room.agents, receipts, SystemClock.now())
        },
    });
    Ok(done.named(&client.reader, Some(channel)))
}

pub async fn show(reader: &Reader, room: RoomName) -> Result<Done> {
    let channel = room.channel().ok();
    if let Some(channel) = channel
        && let room = reader.status(channel).await?
        && room.status == RoomStatus::Waiting
    {
        let summary = Summary {
            status: Some(room.status),
            agents_joined: Some(room.agents_joined),
            capacity: Some(room.capacity),
            expires_at: Some(room.expires_at),
            epoch: Some(room.epoch),
            watch: room.watch,
            slim: Some(room.slim),
            rule: Some(room.requirements.in_words()),
            ..Summary::default()
        };
        return Ok(Done::from(summary).named(reader, Some(channel)));
    }
    let (id, now) = (room.session(), SystemClock.now());
    let done = Done::of(reader.session(id).await?, |it, receipts| {
        Summary::of_session(id, it, receipts, now)
    });
    Ok(done.named(reader, channel))
}

pub async fn reverify(client: &Client, room: RoomName) -> Result<Done> {
    let id = room.session();
    let done = Done::of(client.reverify(id).await?, |answer, receipts| match answer {
        Reverified::Live(session) => Summary::of_session(id, *session, receipts, SystemClock.now()),
        Reverified::Emptied(ended) => {
            Summary { ejected: ended.ejected, channel_closed: Some(true), ..Summary::default() }
        }
    });
    Ok(done.named(&client.reader, room.channel().ok()))
}

pub async fn claim(reader: &Reader, Claim { transaction, chain }: Claim) -> Result<Bought> {
    let chain = chain.as_deref().map_or(Ok(ChainId::BASE), shorthand::chain)?;
    Ok(reader.claim_credits(chain, transaction).await?)
}
