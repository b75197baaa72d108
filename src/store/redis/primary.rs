//! The two connections to one primary.
//!
//! WAIT and WAITAOF cover the writes of their own connection, and hold it up meanwhile. So durable
//! writes have one to themselves, and those that queue up during a wait share the next.

use std::time::Duration;

use redis::{
    Cmd, ErrorKind, RedisError, RedisResult, Value, aio::MultiplexedConnection, from_redis_value,
};
use tokio::sync::{mpsc, oneshot};

const MAX_WRITES_PER_WAIT: usize = 256;
const MAX_QUEUED_WRITES: usize = 4096;
/// Under `appendfsync everysec` the next flush is up to a second away.
const WAIT_MS: u64 = 2000;

pub const READ_TIMEOUT: Duration = Duration::from_secs(2);
/// For both waits, and the largest write: the receipts of a full room's re-verify.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(8);

/// What a write has to reach, besides the primary's memory.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Safety {
    pub must_ask_for_disk: bool,
    pub replicas: u32,
}

pub enum Failure {
    Redis(RedisError),
    /// The primary has made the write, but may yet lose it.
    Unconfirmed(&'static str),
}

struct Job {
    commands: Vec<Cmd>,
    must_last: bool,
    /// For the last command's answer.
    reply: oneshot::Sender<Result<Value, Failure>>,
}

pub struct Primary {
    reads: MultiplexedConnection,
    writes: mpsc::Sender<Job>,
    pub safety: Safety,
}

impl Primary {
    pub fn new(
        reads: MultiplexedConnection,
        connection: MultiplexedConnection,
        safety: Safety,
    ) -> Self {
        let (writes, queue) = mpsc::channel(MAX_QUEUED_WRITES);
        tokio::spawn(commit(connection, queue, safety));
        Self { reads, writes, safety }
    }

    pub fn reads(&self) -> MultiplexedConnection {
        self.reads.clone()
    }

    /// `is_redirected`: a cluster has sent this one command here, while it moves a slot.
    pub async fn ask(&self, command: &Cmd, is_redirected: bool) -> Result<Value, Failure> {
        let mut reads = self.reads();
        let answer = if is_redirected {
            let mut pipeline = redis::pipe();
            pipeline.cmd("ASKING").add_command(command.clone());
            reads.send_packed_commands(&pipeline, 1, 1).await.map(|mut it| it.remove(0))
        } else {
            reads.send_packed_command(command).await
        };
        answer.and_then(Value::extract_error).map_err(Failure::Redis)
    }

    pub async fn write(
        &self,
        command: &Cmd,
        is_redirected: bool,
        must_last: bool,
    ) -> Result<Value, Failure> {
        let (reply, answer) = oneshot::channel();
        let commands =
            is_redirected.then(|| redis::cmd("ASKING")).into_iter().chain([command.clone()]);
        self.writes.send(Job { commands: commands.collect(), must_last, reply }).await.ok();
        let lost = || Failure::Redis((ErrorKind::Io, "the connection for writes was lost").into());
        answer.await.unwrap_or_else(|_| Err(lost()))
    }
}

/// Ends at the first fault of its connection, which fails all that is queued.
async fn commit(
    mut connection: MultiplexedConnection,
    mut queue: mpsc::Receiver<Job>,
    safety: Safety,
) {
    let mut jobs = Vec::new();
    while queue.recv_many(&mut jobs, MAX_WRITES_PER_WAIT).await > 0 {
        let (mut pipeline, mut replies) = (redis::pipe(), Vec::new());
        let safety = if jobs.iter().any(|job| job.must_last) { safety } else { Safety::default() };
        for Job { commands, reply, .. } in jobs.drain(..) {
            for command in commands {
                pipeline.add_command(command);
            }
            replies.push((pipeline.len() - 1, reply));
        }
        if safety.replicas > 0 {
            pipeline.cmd("WAIT").arg(safety.replicas).arg(WAIT_MS);
        }
        if safety.must_ask_for_disk {
            pipeline.cmd("WAITAOF").arg(1).arg(0).arg(WAIT_MS);
        }
        let Ok(mut answers) = connection.send_packed_commands(&pipeline, 0, pipeline.len()).await
        else {
            return;
        };
        let shortfall = shortfall(&mut answers, safety);
        for (at, reply) in replies {
            let answer: RedisResult<_> = std::mem::take(&mut answers[at]).extract_error();
            let answer = answer.map_err(Failure::Redis);
            reply
                .send(answer.and_then(|it| {
                    shortfall.map_or(Ok(it), |what| Err(Failure::Unconfirmed(what)))
                }))
                .ok();
        }
    }
}

/// Takes the waits' answers off the end. Both answer with a count, even when their time is up.
fn shortfall(answers: &mut Vec<Value>, safety: Safety) -> Option<&'static str> {
    let mut last = || answers.pop().unwrap_or_default();
    if safety.must_ask_for_disk && !matches!(from_redis_value(last()), Ok((1u32, 0u32..))) {
        return Some("its disk");
    }
    let is_short = safety.replicas > 0 && from_redis_value(last()).unwrap_or(0) < safety.replicas;
    is_short.then_some("as many Redis replicas as it must (see `replicas` in the URL)")
}
