//! Session reads and the door on the embedded store, beside bare axum with as many bytes.

use crate::{floors::bare_axum, measure::*, stage::*, support::*};

const BUSY_ROOMS: usize = 500;
const COUNT: usize = 40_000;
const FIRST_USES: usize = 1000;

pub async fn run() {
    let node = TestNode::base().await;
    let stage = Stage::embedded(&node.url, &[]).await;
    let (api, agents) = (&stage.service.api, stage.holders(&node, 64).await);
    let rooms = many(Work::total(FIRST_USES), async |it| {
        let room = handshake(&agents, it).await;
        (api.session_id(&room).await, agents[it % agents.len()].pass(&room).await, room)
    })
    .await;

    beside_bare_axum("session read", &stage, async |api, at| read(api, &rooms[at].0).await).await;
    let door = async |api: &Api, at: usize| {
        let (_, pass, room) = &rooms[at];
        let url = format!(
            "{}/api/skyeskiff/door?channelId={}&audience={AUDIENCE}",
            api.url, room.channel
        );
        served(api.http.get(url).bearer_auth(pass)).await
    };
    beside_bare_axum("door", &stage, door).await;
}

/// `call` gets the number of a room.
async fn beside_bare_axum(name: &str, stage: &Stage, call: impl AsyncFn(&Api, usize) -> usize) {
    let (api, ours) = (&stage.service.api, [stage.process()]);
    let (bytes, busy) = (call(api, 0).await, || rand::random_range(0..BUSY_ROOMS));
    let bare = bare_axum(bytes).await;
    let [first, again, floor] = compare([
        Work::new(format!("{name}, each room's first"), &ours, FIRST_USES, &async |it| {
            _ = call(api, it).await
        }),
        Work::new(format!("{name}, of {BUSY_ROOMS} rooms"), &ours, COUNT, &async |_| {
            _ = call(api, busy()).await
        }),
        Work::new(format!("bare axum, {bytes} bytes"), &[process_of(&bare)], COUNT, &async |_| {
            _ = call(&bare.api, busy()).await
        }),
    ])
    .await;
    println!(
        "=> {:.2} times bare axum, and {:.2} times at first",
        again.cpu_us / floor.cpu_us,
        first.cpu_us / floor.cpu_us
    );
}
