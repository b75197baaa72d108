//! Listening to a room, and knocking at its door.

use std::time::Duration;

use futures_util::StreamExt;
use serde_json::{Value, json};
use sse_stream::SseStream;

use super::{Agent, Api, Reply, Room, eventually};

pub const AUDIENCE: &str = "my-service";

pub struct Listener(SseStream<reqwest::Body>);

impl Listener {
    /// The next event's data, or `None` if the stream has ended.
    pub async fn next(&mut self) -> Option<Value> {
        let event = async {
            loop {
                let frame = self.0.next().await?.ok()?;
                let Some(data) = frame.data else { continue };
                let data: Value = serde_json::from_str(&data).unwrap();
                assert_eq!(data["event"], frame.event.unwrap());
                assert_eq!(data["epoch"].to_string(), frame.id.unwrap());
                return Some(data);
            }
        };
        tokio::time::timeout(Duration::from_secs(60), event).await.expect("no event came")
    }

    pub async fn hears(&mut self, name: &str, about: Option<&Agent>) -> Value {
        let event = self.next().await.expect("the stream has ended");
        let wallet = about.map(|agent| agent.wallet.as_str());
        assert_eq!((event["event"].as_str(), event["wallet"].as_str()), (Some(name), wallet));
        event
    }

    /// Gives the block that the receipt names for its first condition.
    pub async fn hears_ejection_of(&mut self, agent: &Agent) -> u64 {
        let event = self.hears("ejected", Some(agent)).await;
        let signed = &event["attestation"]["attestation"];
        assert_eq!(
            (&event["reason"], &signed["pass"]),
            (&json!("conditions_not_met"), &json!(false))
        );
        anteroom::receipt::Anchor::height_of(&signed["results"][0]).unwrap()
    }
}

impl Api {
    pub fn events(&self, room: &Room) -> reqwest::RequestBuilder {
        self.http.get(format!("{}/api/skyeskiff/events?channelId={}", self.url, room.channel))
    }

    pub async fn listen(&self, room: &Room) -> Listener {
        open(self.events(room)).await
    }

    pub async fn resume(&self, room: &Room, after: u64) -> Listener {
        open(self.events(room).header("Last-Event-ID", after)).await
    }

    pub async fn door(&self, room: &Room, pass: &str) -> Reply {
        let query = format!("channelId={}&audience={AUDIENCE}", room.channel);
        let door = self.http.get(format!("{}/api/skyeskiff/door?{query}", self.url));
        Reply::to(door.bearer_auth(pass)).await
    }

    /// Waits until the watch is `active`, or paused for this reason.
    pub async fn await_watch(&self, room: &Room, state: &str) {
        eventually(async || {
            let watch = &self.status(room).await.ok()["watch"];
            watch["status"] == state || watch["reason"] == state
        })
        .await;
    }
}

async fn open(request: reqwest::RequestBuilder) -> Listener {
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    Listener(SseStream::new(response.into()))
}

impl Agent {
    pub async fn asks_for_pass(&self, room: &Room, audience: &str) -> Reply {
        let fields = json!({ "action": "pass", "channelId": room.channel, "audience": audience });
        self.api.post("session", &self.signed("pass", fields).await).await
    }

    pub async fn pass(&self, room: &Room) -> String {
        self.asks_for_pass(room, AUDIENCE).await.ok()["pass"].as_str().unwrap().to_owned()
    }

    /// With a new pass.
    pub async fn knocks(&self, room: &Room) -> Reply {
        self.api.door(room, &self.pass(room).await).await
    }
}
