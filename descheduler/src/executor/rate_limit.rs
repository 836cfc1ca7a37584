//! Keeps evictions to the user's rate. It lasts across cycles, or each follow-up would get a burst.

use std::time::Duration;

use tokio::time::Instant;

use crate::Rate;

/// No cycle waits this long, and a longer time could overflow the clock.
const LONGEST_SPACING: Duration = Duration::from_hours(24);

#[derive(Clone, Copy)]
pub(crate) struct RateLimit {
    rate: Rate,
    /// When a whole burst is allowed again.
    rested: Instant,
}

impl RateLimit {
    pub fn new(rate: Rate, now: Instant) -> Self {
        Self { rate: Rate { spacing: rate.spacing.min(LONGEST_SPACING), ..rate }, rested: now }
    }

    pub fn next_turn(&self, now: Instant) -> Instant {
        let rest_of_burst = self.rate.spacing.saturating_mul(self.rate.burst.saturating_sub(1));
        now + (self.rested - now).saturating_sub(rest_of_burst)
    }

    pub fn take_turn(&mut self, now: Instant) {
        self.rested = self.rested.max(now) + self.rate.spacing;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_earned_back_only_with_time() {
        let start = Instant::now();
        let mut limit = RateLimit::new(Rate { spacing: Duration::from_secs(10), burst: 2 }, start);
        let turns = [0, 0, 2, 10, 100, 100, 100].map(|asked| {
            let turn = limit.next_turn(start + Duration::from_secs(asked));
            limit.take_turn(turn);
            (turn - start).as_secs()
        });
        assert_eq!(turns, [0, 0, 10, 20, 100, 100, 110]);
    }
}
