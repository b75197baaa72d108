//! Running an operation many times, and reading what it cost other processes.

use std::{
    cell::Cell,
    fs,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::LocalBoxFuture, stream};
use nix::{time::ClockId, unistd::Pid};

pub const CALLERS: usize = 32;
const ROUNDS: usize = 3;

#[derive(Clone, Copy)]
pub struct Process(pub i32);

impl Process {
    /// User and system time, of all its threads.
    pub fn cpu(self) -> Duration {
        ClockId::pid_cpu_clock_id(Pid::from_raw(self.0)).unwrap().now().unwrap().into()
    }

    pub fn resident_mb(self) -> f64 {
        self.number("status", "VmRSS:") as f64 / 1024.0
    }

    /// To storage.
    pub fn bytes_written(self) -> u64 {
        self.number("io", "write_bytes:")
    }

    fn number(self, file: &str, name: &str) -> u64 {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap();
        text.lines()
            .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
            .unwrap()
    }
}

pub struct Work<'a> {
    name: String,
    processes: Vec<Process>,
    count: usize,
    callers: usize,
    /// It gets a number that no other call of it gets.
    operation: Box<dyn Fn(usize) -> LocalBoxFuture<'a, ()> + 'a>,
    done: Cell<usize>,
}

#[derive(Clone, Copy)]
pub struct Figures {
    pub cpu_us: f64,
    pub per_second: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl<'a> Work<'a> {
    /// `count` is for one round. `processes` are those whose CPU time counts.
    pub fn new(
        name: impl Into<String>,
        processes: &[Process],
        count: usize,
        operation: &'a impl AsyncFn(usize),
    ) -> Self {
        let operation = Box::new(move |number| Box::pin(operation(number)) as LocalBoxFuture<_>);
        Self {
            name: name.into(),
            processes: processes.into(),
            count,
            callers: CALLERS,
            operation,
            done: 0.into(),
        }
    }

    pub fn with_callers(self, callers: usize) -> Self {
        Self { callers, ..self }
    }

    /// How often [`compare`] runs an operation of this count.
    pub const fn total(count: usize) -> usize {
        count * (ROUNDS + 1)
    }

    async fn round(&self) -> Figures {
        let cpu = || self.processes.iter().map(|it| it.cpu()).sum::<Duration>();
        let first = self.done.replace(self.done.get() + self.count);
        let timed = async |number| {
            let began = Instant::now();
            (self.operation)(number).await;
            began.elapsed().as_secs_f64() * 1e3
        };
        let (began, cpu_before) = (Instant::now(), cpu());
        let times: Vec<_> = stream::iter(first..first + self.count)
            .map(timed)
            .buffer_unordered(self.callers)
            .collect()
            .await;
        Figures {
            cpu_us: (cpu() - cpu_before).as_secs_f64() * 1e6 / self.count as f64,
            per_second: self.count as f64 / began.elapsed().as_secs_f64(),
            p50_ms: percentile(&times, 50),
            p99_ms: percentile(&times, 99),
        }
    }
}

/// The works take turns. After a round to warm up, each one's round of median CPU time is printed.
pub async fn compare<const N: usize>(works: [Work<'_>; N]) -> [Figures; N] {
    let mut rounds = [(); N].map(|()| Vec::new());
    for _ in 0..=ROUNDS {
        for (work, rounds) in works.iter().zip(&mut rounds) {
            rounds.push(work.round().await);
        }
    }
    std::array::from_fn(|at| {
        let rounds = &mut rounds[at][1..];
        rounds.sort_by(|a, b| a.cpu_us.total_cmp(&b.cpu_us));
        let it @ Figures { cpu_us, per_second, p50_ms, p99_ms } = rounds[ROUNDS / 2];
        println!(
            "{:<52} {cpu_us:>9.1} µs CPU {per_second:>7.0} /s   p50 {p50_ms:>7.2} ms   p99 {p99_ms:>7.2} ms",
            works[at].name
        );
        it
    })
}

pub fn percentile(values: &[f64], share: usize) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * share).div_ceil(100) - 1]
}

/// For setting a stage.
pub async fn many<T>(count: usize, make: impl AsyncFn(usize) -> T) -> Vec<T> {
    stream::iter(0..count).map(|number| make(number)).buffered(CALLERS).collect().await
}
