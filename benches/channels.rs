//! Our Channel Manager beside SLIM's own, each as a process with a stock node and stock
//! participants. `docs/channels.md` has the method and the figures.

#[path = "../tests/it/channels/stage.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod stage;
#[macro_use]
#[path = "../tests/it/support/mod.rs"]
#[expect(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
mod support;

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use stage::*;
use tokio::time::sleep;

const ROUNDS: usize = 5;
const CHANGES_PER_ROUND: usize = 9;
const CHANNELS: usize = 1000;
/// So that one round's last messages are not counted to the next.
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
enum Who {
    Peer,
    Anteroom,
}

#[tokio::main]
async fn main() {
    let mut both = [Bench::new(Who::Peer).await, Bench::new(Who::Anteroom).await];
    println!("{:<44} {:>10} {:>10} {:>7}", "median ms", "peer", "anteroom", "ratio");
    for roster in [2, 10, 50] {
        let rows = [format!("add, roster {roster}"), format!("remove, roster {roster}")];
        compare(&mut both, rows, ROUNDS, async |it, _| it.add_and_remove(roster).await).await;
    }
    let rows =
        ["20 adds to one channel", "delete a channel of 20", "one add to each of 20 channels"];
    compare(&mut both, rows, ROUNDS, async |it, _| it.bursts().await).await;
    let rows = [
        "remove an offline member",
        "delete a channel with an offline member",
        "delete a channel that nobody joined",
    ];
    compare(&mut both, rows, 3, async |it, _| it.absences().await).await;
    compare(&mut both, ["create"], CHANNELS, async |it, number| [it.create(number).await]).await;
    let rows = [format!("list {CHANNELS} channels"), "list participants".into()];
    compare(&mut both, rows, 200, async |it, _| it.lists().await).await;
    let rows = [format!("restart with {CHANNELS} empty channels")];
    compare(&mut both, rows, 1, async |it, _| [it.restart().await]).await;
    let rows = [format!("restart with {CHANNELS} channels of one")];
    compare(&mut both, rows, 1, async |it, _| [restart_with_members(it.who).await]).await;
}

/// The two take turns, also at going first, so that a change in the machine's speed falls on both.
/// `round` gets the round's number, and gives a time for each row. It leaves no member in a channel,
/// since heartbeats would weigh on the other's turn.
async fn compare<const N: usize>(
    both: &mut [Bench; 2],
    rows: [impl Display; N],
    rounds: usize,
    round: impl AsyncFn(&mut Bench, usize) -> [f64; N],
) {
    let mut times = [Vec::new(), Vec::new()];
    for number in 0..rounds {
        for side in [number % 2, 1 - number % 2] {
            times[side].push(round(&mut both[side], number).await);
        }
    }
    for (at, what) in rows.iter().enumerate() {
        let [peer, ours] =
            times.each_ref().map(|all| median(all.iter().map(|it| it[at]).collect()));
        println!("{what:<44} {peer:>10.2} {ours:>10.2} {:>7.2}", peer / ours);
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

async fn time_alone(work: impl Future<Output = Outcome>) -> f64 {
    let took = time(work).await;
    sleep(PAUSE).await;
    took
}

fn kept(number: usize) -> String {
    format!("test/rooms/kept-{number}")
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// One manager, with a node and participants of its own. Documents are signed before the clock starts.
struct Bench {
    who: Who,
    process: Running,
    manager: Manager,
    owner: Key,
    agents: Vec<Participant>,
    stage: Stage,
}

impl Bench {
    async fn new(who: Who) -> Self {
        let stage = Stage::new().await;
        let (process, manager) = start(who, &stage).await;
        let names: Vec<_> = (0..49).map(|number| format!("agent-{number}")).collect();
        let agents = join_all(names.iter().map(|name| stage.participant(name))).await;
        Self { who, process, manager, owner: key(), agents, stage }
    }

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
    async fn add_and_remove(&self, roster: usize) -> [f64; 2] {
        let (channel, name) = (self.channel_of(roster - 2).await, &self.agents[roster - 2].name);
        let (mut adds, mut removals) = (Vec::new(), Vec::new());
        for _ in 0..CHANGES_PER_ROUND {
            adds.push(time_alone(self.add(&channel, name)).await);
            removals.push(time_alone(self.remove(&channel, name)).await);
        }
        time_alone(self.delete(&channel)).await;
        [median(adds), median(removals)]
    }

    async fn bursts(&self) -> [f64; 3] {
        let all = async |adds: Vec<_>| join_all(adds).await.into_iter().collect::<Outcome>();
        let channel = self.channel_of(0).await;
        let adds = self.agents[..20].iter().map(|it| self.add(&channel, &it.name));
        let into_one = time_alone(all(adds.collect())).await;
        let delete = time(self.delete(&channel)).await;

        let channels = join_all((0..20).map(|_| self.channel_of(0))).await;
        let adds = channels.iter().zip(&self.agents).map(|(to, it)| self.add(to, &it.name));
        let into_many = time(all(adds.collect())).await;
        for channel in channels {
            self.delete(&channel).await.unwrap();
        }
        [into_one, delete, into_many]
    }

    async fn absences(&self) -> [f64; 3] {
        let channel = self.channel_of(3).await;
        let absent = self.add_an_absentee(&channel, "absent").await;
        let (outcome, removal) = timed(self.remove(&channel, &absent)).await;
        assert!(outcome.is_ok() || self.who == Who::Peer, "{outcome:?}");
        assert_eq!(self.manager.participants(&channel).await.unwrap().len(), 4);
        self.add_an_absentee(&channel, "absent-too").await;
        let with_absentee = time(self.delete(&channel)).await;
        [removal, with_absentee, time(self.delete(&self.channel_of(0).await)).await]
    }

    /// Gives its full name.
    async fn add_an_absentee(&self, channel: &str, name: &str) -> String {
        let participant = self.stage.participant(name).await;
        let name = participant.name.clone();
        self.add(channel, &name).await.unwrap();
        drop(participant);
        sleep(PAUSE).await;
        name
    }

    async fn create(&self, number: usize) -> f64 {
        time(self.manager.create(self.owner.creates(&kept(number)))).await
    }

    async fn lists(&self) -> [f64; 2] {
        let (listed, took) =
            timed(self.manager.client.clone().list_channels(ListChannelsRequest {})).await;
        assert_eq!(listed.unwrap().into_inner().channels.len(), CHANNELS);
        [took, time(async { self.manager.participants(&kept(0)).await.map(drop) }).await]
    }

    async fn restart(&mut self) -> f64 {
        self.process.signal("KILL").await;
        // What the restart before this one announced may still be under way.
        sleep(10 * PAUSE).await;
        let took;
        ((self.process, self.manager), took) = timed(start(self.who, &self.stage)).await;
        assert_eq!(self.manager.channels().await.len(), CHANNELS);
        took
    }
}

/// From a new start, since the peer cannot add to a channel that it has restored empty.
async fn restart_with_members(who: Who) -> f64 {
    let mut bench = Bench::new(who).await;
    for (number, agent) in (0..CHANNELS).zip(bench.agents.iter().cycle()) {
        bench.create(number).await;
        bench.add(&kept(number), &agent.name).await.unwrap();
    }
    let took = bench.restart().await;
    for number in 0..CHANNELS {
        assert_eq!(bench.manager.participants(&kept(number)).await.unwrap().len(), 2);
    }
    took
}
