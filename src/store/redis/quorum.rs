//! How many replicas must have a write before it is answered: all that its primary has had lately.
//!
//! Any of them may be promoted. One that has been leaves the old primary, which goes on taking
//! writes for a moment. Those are lost, and must not be answered on the word of the other replicas.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use super::target::Address;

/// Longer than it takes to hear of a failover.
const MEMORY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Quorum {
    /// Once there has been a replica, a primary without any is one that has been cut off.
    pub needs_one: bool,
    /// For each primary, its most replicas, and when it last had that many.
    most: HashMap<Address, (u32, Instant)>,
}

impl Quorum {
    pub fn of(&mut self, primary: &Address, replicas_now: u32) -> u32 {
        self.needs_one |= replicas_now > 0;
        let most = self.most.entry(primary.clone()).or_insert((replicas_now, Instant::now()));
        if replicas_now >= most.0 || most.1.elapsed() > MEMORY {
            *most = (replicas_now, Instant::now());
        }
        most.0.max(self.needs_one.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_rises_at_once_and_falls_late_and_never_to_none() {
        let mut quorum = Quorum::default();
        assert_eq!([0, 2, 1].map(|replicas| quorum.of(&None, replicas)), [0, 2, 2]);
        assert_eq!(quorum.of(&Some(("promoted".into(), 1)), 0), 1);
        tokio::time::advance(MEMORY * 2).await;
        assert_eq!(quorum.of(&None, 0), 1);
    }
}
