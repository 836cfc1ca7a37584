//! The pause before a failed watch or list is tried again.

use std::time::Duration;

/// It doubles while one failure follows another.
pub(crate) struct RetryPause {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl RetryPause {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first }
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }

    /// Up to half is left off at random, so that clients which failed together do not retry together.
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        self.next = self.longest.min(self.next * 2);
    }
}
