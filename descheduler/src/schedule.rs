//! When the next cycle starts.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

/// Nodes come in groups, and each needs a moment for its DaemonSet pods.
const QUIET: Duration = Duration::from_secs(5);
/// Nodes that keep coming must not put a cycle off for ever.
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// The first wait for a group's replacements. It doubles while no move becomes possible.
const FOLLOW_UP: Duration = Duration::from_secs(2);
const LONGEST_FOLLOW_UP: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) struct UnfinishedGroup {
    pub has_moved: bool,
}

pub(crate) struct Schedule {
    interval: Duration,
    regular: Instant,
    follow_up: Duration,
    /// When the first and the last node opened since the last cycle started.
    openings: Option<(Instant, Instant)>,
    waiting_profiles: BTreeSet<usize>,
}

impl Schedule {
    /// The first cycle is due at once.
    pub fn new(interval: Duration, now: Instant) -> Self {
        Self {
            interval,
            regular: now,
            follow_up: FOLLOW_UP,
            openings: None,
            waiting_profiles: BTreeSet::new(),
        }
    }

    pub fn due(&self) -> Instant {
        let reaction = self.openings.map(|(first, last)| (last + QUIET).min(first + LONGEST_DELAY));
        reaction.map_or(self.regular, |reaction| reaction.min(self.regular))
    }

    pub fn node_opened(&mut self, now: Instant) {
        self.openings.get_or_insert((now, now)).1 = now;
    }

    /// A cycle is due once a profile stops waiting, since the regular ones could all miss its window.
    pub fn profiles_wait(&mut self, profiles: BTreeSet<usize>, now: Instant) {
        if !self.waiting_profiles.is_subset(&profiles) {
            self.regular = self.regular.min(now);
        }
        self.waiting_profiles = profiles;
    }

    pub fn cycle_started(&mut self, now: Instant) {
        self.regular = now + self.interval;
        self.openings = None;
    }

    pub fn cycle_ended(&mut self, unfinished: Option<UnfinishedGroup>, now: Instant) {
        let Some(UnfinishedGroup { has_moved }) = unfinished else { return };
        self.follow_up =
            if has_moved { FOLLOW_UP } else { LONGEST_FOLLOW_UP.min(2 * self.follow_up) };
        self.regular = self.regular.min(now + self.follow_up);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_that_join_together_start_one_early_cycle() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut schedule = Schedule::new(Duration::from_secs(300), start);
        assert_eq!(schedule.due(), at(0));
        schedule.cycle_started(at(0));
        assert_eq!(schedule.due(), at(300));

        schedule.node_opened(at(10));
        schedule.node_opened(at(13));
        assert_eq!(schedule.due(), at(18));
        (14..40).for_each(|second| schedule.node_opened(at(second)));
        assert_eq!(schedule.due(), at(40));

        schedule.cycle_started(at(40));
        schedule.node_opened(at(338));
        assert_eq!(schedule.due(), at(340));
    }

    #[test]
    fn a_group_is_followed_up_soon_and_less_often_while_it_waits() {
        let now = Instant::now();
        let mut schedule = Schedule::new(Duration::from_secs(300), now);
        let moved = [Some(true), Some(false), Some(false), Some(true), None];
        let waits = moved.map(|moved| {
            schedule.cycle_started(now);
            schedule.cycle_ended(moved.map(|has_moved| UnfinishedGroup { has_moved }), now);
            (schedule.due() - now).as_secs()
        });
        assert_eq!(waits, [2, 4, 8, 2, 300]);
    }
}
