use std::time::Duration;

use anteroom::primitives::{Clock, SystemClock, Timestamp};
use parking_lot::Mutex;

/// The real time, plus however far the test has moved it.
#[derive(Default)]
pub struct TestClock(Mutex<Duration>);

impl TestClock {
    pub fn reset(&self) {
        *self.0.lock() = Duration::ZERO;
    }

    pub fn advance_secs(&self, seconds: u64) {
        *self.0.lock() += Duration::from_secs(seconds);
    }
}

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        SystemClock.now() + *self.0.lock()
    }
}
