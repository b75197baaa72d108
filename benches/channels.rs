//! Our Channel Manager beside SLIM's own, each as a process on the same stock node with the same
//! stock participants. `docs/channels.md` has the method and the figures.

#[path = "../tests/it/channels/stage.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod stage;
#[macro_use]
#[path = "../tests/it/support/mod.rs"]
#[expect(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
mod support;

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use stage::*;
use tokio::time::sleep;

const ROUNDS: usize = 30;
const BURSTS: usize = 5;
const CHANNELS: usize = 1000;
/// So that one round's last messages are not counted to the next.
const PAUSE: Duration = Duration::from_millis(100);

type Rows = Vec<(String, f64)>;

#[derive(Clone, Copy, PartialEq)]
enum Who {
    Peer,
    Anteroom,
}

#[tokio::main]
async fn main() {
    let (peer, ours) = (measure(Who::Peer).await, measure(Who::Anteroom).await);
    println!("{:<44} {:>10} {:>10} {:>7}", "median ms", "peer", "anteroom", "ratio");
    for ((what, peer), (_, ours)) in peer.iter().zip(&ours) {
        println!("{what:<44} {peer:>10.2} {ours:>10.2} {:>7.1}", peer / ours);
    }
}

/// Waits until the API answers.
async fn start(who: Who, stage: &Stage) -> (Running, Manager) {
    let (file, address) = stage.config_file(stage.persistence(true));
    let mut command = match who {
        Who::Peer => with_tools(tools::installed(".tools/bin/channel-manager").to_str().unwrap()),
        Who::Anteroom => anteroom(&["channel-manager"]),
    };
    let process = Running::until(command.arg("--config-file").arg(file), "").await;
    while tokio::net::TcpStream::connect(&address).await.is_err() {
        sleep(Duration::from_millis(1)).await;
    }
    let manager = Manager::at(&address).await;
    manager.channels().await;
    (process, manager)
}

async fn timed<T>(work: impl Future<Output = T>) -> (T, f64) {
    let start = Instant::now();
    (work.await, start.elapsed().as_secs_f64() * 1000.0)
}

async fn time(work: impl Future<Output = Outcome>) -> f64 {
    let (outcome, took) = timed(work).await;
    outcome.unwrap();
    took
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

async fn measure(who: Who) -> Rows {
    let (stage, owner) = (Stage::new().await, key());
    let (mut process, manager) = start(who, &stage).await;
    let names: Vec<_> = (0..49).map(|number| format!("agent-{number}")).collect();
    let agents = join_all(names.iter().map(|name| stage.participant(name))).await;
    let bench = Bench { manager, owner, agents };

    let mut rows = Rows::new();
    for roster in [2, 10, 50] {
        rows.extend(bench.add_and_remove(roster).await);
    }
    rows.extend(bench.bursts().await);
    rows.extend(bench.absences(&stage, who).await);
    rows.extend(bench.many_channels().await);
    process.signal("KILL").await;
    let ((_process, manager), took) = timed(start(who, &stage)).await;
    assert_eq!(manager.channels().await.len(), CHANNELS);
    rows.push((format!("restart with {CHANNELS} channels"), took));
    rows
}

/// Documents are signed before the clock starts.
struct Bench {
    manager: Manager,
    owner: Key,
    agents: Vec<Participant>,
}

impl Bench {
    fn add(&self, channel: &str, name: &str) -> impl Future<Output = Outcome> + use<'_> {
        let (grant, channel, name) =
            (self.owner.grant(channel, name, "add"), channel.to_owned(), name.to_owned());
        async move { self.manager.add(&channel, &name, Some(grant)).await }
    }

    fn remove<'a>(&'a self, channel: &'a str, name: &'a str) -> impl Future<Output = Outcome> {
        self.manager.remove(channel, name, Some(self.owner.grant(channel, name, "delete")))
    }

    fn delete<'a>(&'a self, channel: &'a str) -> impl Future<Output = Outcome> {
        self.manager.delete(channel, self.owner.deletes(channel, json!({})))
    }

    async fn channel_of(&self, members: usize) -> String {
        let channel = format!("test/rooms/c{}", rand::random::<u32>());
        self.manager.create(self.owner.creates(&channel)).await.unwrap();
        for agent in &self.agents[..members] {
            self.add(&channel, &agent.name).await.unwrap();
        }
        sleep(PAUSE).await;
        channel
    }

    /// The roster counts the manager, and the one added.
    async fn add_and_remove(&self, roster: usize) -> Rows {
        let (channel, name) = (self.channel_of(roster - 2).await, &self.agents[roster - 2].name);
        let (mut adds, mut removals) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            adds.push(time(self.add(&channel, name)).await);
            sleep(PAUSE).await;
            removals.push(time(self.remove(&channel, name)).await);
            sleep(PAUSE).await;
        }
        self.delete(&channel).await.unwrap();
        vec![
            (format!("add, roster {roster}"), median(adds)),
            (format!("remove, roster {roster}"), median(removals)),
        ]
    }

    async fn bursts(&self) -> Rows {
        let all = async |adds: Vec<_>| join_all(adds).await.into_iter().collect::<Outcome>();
        let (mut into_one, mut into_many, mut deletes) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..BURSTS {
            let channel = self.channel_of(0).await;
            into_one.push(
                time(all(self.agents[..20]
                    .iter()
                    .map(|it| self.add(&channel, &it.name))
                    .collect()))
                .await,
            );
            sleep(PAUSE).await;
            deletes.push(time(self.delete(&channel)).await);

            let channels = join_all((0..20).map(|_| self.channel_of(0))).await;
            let adds =
                channels.iter().zip(&self.agents).map(|(channel, it)| self.add(channel, &it.name));
            into_many.push(time(all(adds.collect())).await);
            for channel in channels {
                self.delete(&channel).await.unwrap();
            }
        }
        vec![
            ("20 adds to one channel".into(), median(into_one)),
            ("one add to each of 20 channels".into(), median(into_many)),
            ("delete a channel of 20".into(), median(deletes)),
        ]
    }

    async fn absences(&self, stage: &Stage, who: Who) -> Rows {
        let (mut removals, mut with_absent, mut deletes) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..3 {
            let (channel, absent) = (self.channel_of(3).await, stage.participant("absent").await);
            self.add(&channel, &absent.name).await.unwrap();
            drop(absent);
            sleep(PAUSE).await;
            let (outcome, took) = timed(self.remove(&channel, "test/agents/absent")).await;
            assert!(outcome.is_ok() || who == Who::Peer, "{outcome:?}");
            assert_eq!(self.manager.participants(&channel).await.unwrap().len(), 4);
            removals.push(took);
            let absent = stage.participant("absent-too").await;
            self.add(&channel, &absent.name).await.unwrap();
            drop(absent);
            sleep(PAUSE).await;
            with_absent.push(time(self.delete(&channel)).await);
            deletes.push(time(self.delete(&self.channel_of(0).await)).await);
        }
        vec![
            ("remove an offline member".into(), median(removals)),
            ("delete a channel with an offline member".into(), median(with_absent)),
            ("delete a channel that nobody joined".into(), median(deletes)),
        ]
    }

    async fn many_channels(&self) -> Rows {
        let (mut creates, mut lists, mut rosters) = (Vec::new(), Vec::new(), Vec::new());
        for number in 0..CHANNELS {
            creates.push(
                time(self.manager.create(self.owner.creates(&format!("test/rooms/kept-{number}"))))
                    .await,
            );
        }
        for _ in 0..200 {
            lists.push(
                timed(self.manager.client.clone().list_channels(ListChannelsRequest {})).await.1,
            );
            rosters.push(timed(self.manager.participants("test/rooms/kept-0")).await.1);
        }
        vec![
            ("create".into(), median(creates)),
            (format!("list {CHANNELS} channels"), median(lists)),
            ("list participants".into(), median(rosters)),
        ]
    }
}
