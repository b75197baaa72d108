//! A room's events, with no gap or repeat when the connection breaks.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures_util::{StreamExt, stream::BoxStream};
use sse_stream::{Sse, SseStream};
use tokio::time::{sleep, timeout};

use super::{ClientError, Reader, Verified, transport, verified::Claims};
use crate::{
    outbound::{self, OutboundError},
    room::{ChannelId, Event, EventKind},
};

/// The service sends a comment every 15 seconds, but those do not reach us.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const RECONNECTS: usize = 14;

type Frames = BoxStream<'static, Result<Sse, sse_stream::Error>>;

pub struct Events {
    reader: Reader,
    channel: ChannelId,
    jwks_url: Option<String>,
    epoch: u64,
    /// `None` once the room has closed.
    frames: Option<Frames>,
}

impl Reader {
    /// The events after that epoch, or else from now on. With 0, the room's whole history.
    pub async fn events(
        &self,
        channel: ChannelId,
        after: Option<u64>,
    ) -> Result<Events, ClientError> {
        let (epoch, jwks_url) = match (self.status(channel).await, after) {
            (Ok(status), _) => (after.unwrap_or(status.epoch), Some(status.jwks_url)),
            // A room's history outlives it.
            (Err(ClientError::Refused(_)), Some(after)) => (after, None),
            (Err(error), _) => return Err(error),
        };
        let frames = Some(self.listen(channel, epoch).await?);
        Ok(Events { reader: self.clone(), channel, jwks_url, epoch, frames })
    }

    async fn listen(&self, channel: ChannelId, after: u64) -> Result<Frames, ClientError> {
        let opening = self.get(&format!("events?channelId={channel}&after={after}")).send();
        let response =
            timeout(LONGEST_SILENCE, opening).await.map_err(|_| OutboundError::TimedOut)?;
        let response = response.map_err(OutboundError::from)?;
        if !response.status().is_success() {
            return Err(transport::refusal(&outbound::read(response).await?));
        }
        Ok(SseStream::new(reqwest::Body::from(response)).boxed())
    }
}

impl Events {
    /// Of the last event, or of the start.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// `None` after `closed`. In a room that had ended before we listened, no receipt is checked.
    pub async fn next(&mut self) -> Result<Option<Verified<Event>>, ClientError> {
        while let Some(frames) = &mut self.frames {
            let Ok(Some(Ok(frame))) = timeout(LONGEST_SILENCE, frames.next()).await else {
                self.reconnect().await?;
                continue;
            };
            // A later service may have events that we do not know.
            self.epoch = frame.id.and_then(|id| id.parse().ok()).unwrap_or(self.epoch);
            let json = frame.data.unwrap_or_default();
            let Ok(event) = serde_json::from_str::<Event>(&json) else { continue };
            if event.kind == EventKind::Closed {
                self.frames = None;
            }
            let jwks_url = self.jwks_url.as_deref().filter(|_| event.attestation.is_some());
            return self
                .reader
                .verified(event, json.into(), |_| Claims::receipts(jwks_url))
                .await
                .map(Some);
        }
        Ok(None)
    }

    async fn reconnect(&mut self) -> Result<(), ClientError> {
        sleep(PAUSE).await;
        let listen = (|| self.reader.listen(self.channel, self.epoch))
            .retry(
                ExponentialBuilder::new().with_max_delay(LONGEST_PAUSE).with_max_times(RECONNECTS),
            )
            .when(|error| error.code().is_none_or(|code| code.status().is_server_error()))
            .notify(|error, _| {
                tracing::info!(
                    "{}. Trying again, for up to 2 minutes…",
                    error.to_string().escape_debug()
                )
            });
        self.frames = Some(listen.await?);
        Ok(())
    }
}
