//! How many moves may be in flight at once, those of groups and single ones together.
//!
//! Nothing shows beforehand that replacements will fail, as they all do while a registry is down.
//! So moves start slowly, and each one that is done makes way for two.

use evictwise_model::{Cluster, Name, Pod, Timestamp, Workload};
use evictwise_rules::groups::{PATIENCE, PodKey, Stage};
use evictwise_rules::steering::replacement_placeholder;
use evictwise_simulation::Setup;
use foldhash::{HashMap, HashSet};

use super::{
    approval::Approval, availability::PodCounts, recent_moves::is_late, stored::StoredGroups,
};
use crate::plan::{Move, Origin};

/// Equal to the number of failing replacements that pauses the descheduler.
const AT_FIRST: usize = 3;
/// The guard holds no more than 300 intents, and some remain from moves that are done.
const AT_MOST: usize = 100;

/// The single moves of Ready pods that this process has made. No stored group records them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct SingleMoves {
    in_flight: Vec<SingleMove>,
    /// When each of those that are done was made.
    done: Vec<Timestamp>,
    /// Where each strategy's moves have gone, for as long as others wait.
    destinations: HashMap<Origin, HashSet<Name>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct SingleMove {
    workload: Workload,
    made: Timestamp,
    /// The move is done once its workload lacks no more pods than it did before.
    lacked_before: u32,
    /// Other moves have waited for it ever since it was made.
    is_awaited: bool,
    /// The old pod and the destination, if the replacement is scheduled only once that pod has stopped.
    late: Option<(PodKey, Name)>,
}

impl SingleMoves {
    /// `cluster` does not show the move yet.
    pub fn add(&mut self, cluster: &Cluster, approval: &Approval, now: Timestamp) {
        let Move { pod, workload: Some(workload), to: Some(to), origin, .. } = &approval.planned
        else {
            return;
        };
        self.destinations.entry(origin.clone()).or_default().insert(to.clone());
        self.in_flight.push(SingleMove {
            workload: workload.clone(),
            made: now,
            lacked_before: PodCounts::of(cluster, workload, now).unavailable(),
            is_awaited: true,
            late: approval.prediction().is_some_and(is_late).then(|| (pod.clone(), to.clone())),
        });
    }

    pub fn destinations_of(&self, origin: &Origin) -> Option<&HashSet<Name>> {
        self.destinations.get(origin)
    }

    /// They keep later moves out of the room of replacements that are still to come.
    pub fn placeholders(&self, cluster: &Cluster) -> Vec<Pod> {
        let late = self.in_flight.iter().filter_map(|each| each.late.as_ref());
        late.filter_map(|(old, to)| replacement_placeholder(old.find(cluster)?.pod, to)).collect()
    }

    /// A move that takes as long as would fail a group stops counting, and is never done.
    pub fn find_progress(&mut self, cluster: &Cluster, now: Timestamp) {
        let mut lacking = HashMap::default();
        for each in std::mem::take(&mut self.in_flight) {
            let lacking = *lacking
                .entry(each.workload.clone())
                .or_insert_with(|| PodCounts::of(cluster, &each.workload, now).unavailable());
            if lacking <= each.lacked_before {
                self.done.extend(each.is_awaited.then_some(each.made));
            } else if each.made.checked_add(PATIENCE).is_ok_and(|end| now < end) {
                self.in_flight.push(each);
            }
        }
        self.done.drain(..self.done.len().saturating_sub(AT_MOST));
    }

    /// For when no move waits. By the next one, these say nothing of how replacements fare.
    pub fn end_slow_start(&mut self) {
        self.destinations.clear();
        self.done.clear();
        for each in &mut self.in_flight {
            each.is_awaited = false;
        }
    }

    /// With one entry for each move.
    pub fn workloads_in_flight(&self) -> impl Iterator<Item = &Workload> {
        self.in_flight.iter().map(|each| &each.workload)
    }
}

/// How many more moves may start now.
pub(super) fn free_slots(
    groups: &StoredGroups,
    singles: &SingleMoves,
    cluster: &Cluster,
    setup: &Setup,
) -> usize {
    let now = setup.now;
    let replacements = &setup.descheduler_memory.unready_replacements;
    let failed_groups = groups.all().filter_map(|group| match group.stage {
        Stage::Failed { at, .. } => Some(at),
        _ => None,
    });
    let failing = replacements.failing(cluster, now);
    let failures = failing.iter().map(|(replacement, _)| replacement.created);
    // A pod's creation time is cut to the second, and the moves of that second prove nothing.
    let last_failure = failures.chain(failed_groups).map(|time| time.as_second()).max();

    let running = groups.all().filter(|group| group.is_running());
    let began = running.map(|group| group.formed).min().unwrap_or(now);
    let moves = groups.all().flat_map(|group| &group.moves);
    let done_in_groups = (moves.filter(|each| each.done && !each.left_unasked))
        .filter_map(|each| each.made.filter(|made| *made >= began));
    let done = done_in_groups.chain(singles.done.iter().copied());
    let done = done.filter(|made| Some(made.as_second()) > last_failure).count();

    let in_flight = groups.moves_in_flight(now).count() + singles.in_flight.len();
    // The single moves of an earlier process are known only by their replacements.
    let in_flight = in_flight.max(replacements.awaited(cluster, now));
    AT_MOST.min(AT_FIRST + done).saturating_sub(in_flight)
}
