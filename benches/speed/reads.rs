//! Session reads and the door on the embedded store, beside bare axum with as many bytes.

use crate::{floors::bare_axum, measure::*, stage::*, support::*};

const ROOMS: usize = 500;
const COUNT: usize = 40_000;

pub async fn run() {
    let node = TestNode::base().await;
    let stage = Stage::embedded(&node.url, &[]).await;
    let (api, agents) = (&stage.service.api, stage.holders(&node, 64).await);
    let rooms = many(ROOMS, async |it| {
        let room = handshake(&agents, it).await;
        (api.session_id(&room).await, agents[it % agents.len()].pass(&room).await, room)
    })
    .await;

    let session = async |api: &Api| read(api, &any_of(&rooms).0).await;
    beside_bare_axum("session read", &stage, session).await;
    let door = async |api: &Api| {
        let (_, pass, room) = any_of(&rooms);
        let url = format!(
            "{}/api/skyeskiff/door?channelId={}&audience={AUDIENCE}",
            api.url, room.channel
        );
        served(api.http.get(url).bearer_auth(pass)).await
    };
    beside_bare_axum("door", &stage, door).await;
}

async fn beside_bare_axum(name: &str, stage: &Stage, call: impl AsyncFn(&Api) -> usize) {
    let bytes = call(&stage.service.api).await;
    let bare = bare_axum(bytes).await;
    let [anteroom, floor] = compare([
        Work::new(name, &[stage.process()], COUNT, &async |_| _ = call(&stage.service.api).await),
        Work::new(format!("bare axum, {bytes} bytes"), &[process_of(&bare)], COUNT, &async |_| {
            _ = call(&bare.api).await
        }),
    ])
    .await;
    println!("=> {:.2} times bare axum", anteroom.cpu_us / floor.cpu_us);
}
