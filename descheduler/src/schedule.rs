//! When the next cycle starts.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;

/// Nodes come in groups, and each needs a moment for its DaemonSet pods.
const QUIET: Duration = Duration::from_secs(5);
/// Nodes that keep coming must not put a cycle off for ever.
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// The first wait for replacements. It doubles while no move becomes possible.
const FOLLOW_UP: Duration = Duration::from_secs(2);
const LONGEST_FOLLOW_UP: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CycleKind {
    Regular,
    /// It carries on the moves of the last regular cycle, within the same limits.
    FollowUp,
}

/// Of a cycle that needs a follow-up.
#[derive(Clone, Copy)]
pub(crate) struct Unfinished {
    pub has_moved: bool,
    /// Its further moves wait only for replacements to start.
    pub lacks_slots: bool,
}

pub(crate) struct Schedule {
    interval: Duration,
    regular: Instant,
    follow_up: Option<Instant>,
    follow_up_wait: Duration,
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
            follow_up: None,
            follow_up_wait: FOLLOW_UP,
            openings: None,
            waiting_profiles: BTreeSet::new(),
        }
    }

    pub fn due(&self) -> Instant {
        self.follow_up.into_iter().fold(self.regular_due(), Instant::min)
    }

    fn regular_due(&self) -> Instant {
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

    pub fn cycle_started(&mut self, now: Instant) -> CycleKind {
        if self.follow_up.take().is_some() && now < self.regular_due() {
            return CycleKind::FollowUp;
        }
        self.regular = now + self.interval;
        self.openings = None;
        CycleKind::Regular
    }

    pub fn cycle_ended(&mut self, unfinished: Option<Unfinished>, now: Instant) {
        let Some(Unfinished { has_moved, .. }) = unfinished else { return };
        self.follow_up_wait =
            if has_moved { FOLLOW_UP } else { LONGEST_FOLLOW_UP.min(2 * self.follow_up_wait) };
        self.follow_up = Some(now + self.follow_up_wait);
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
    fn follow_ups_come_less_often_while_they_wait_and_put_no_regular_cycle_off() {
        use CycleKind::{FollowUp, Regular};
        let start = Instant::now();
        let mut schedule = Schedule::new(Duration::from_secs(20), start);
        let moved = [Some(true), Some(false), Some(false), Some(true), Some(false), None, None];
        let cycles = moved.map(|moved| {
            let now = schedule.due();
            let kind = schedule.cycle_started(now);
            let unfinished = moved.map(|has_moved| Unfinished { has_moved, lacks_slots: false });
            schedule.cycle_ended(unfinished, now);
            ((now - start).as_secs(), kind)
        });
        let follow_ups = [2, 6, 14, 16].map(|second| (second, FollowUp));
        assert_eq!(cycles[1..5], follow_ups);
        assert_eq!([cycles[0], cycles[5], cycles[6]], [0, 20, 40].map(|second| (second, Regular)));
    }
}
