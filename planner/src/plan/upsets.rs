//! The ways in which a cycle's earlier moves can turn out otherwise than on paper.
//!
//! On paper each evicted pod has gone and its replacement sits on one node. In a cluster the pod
//! takes time to stop, a StatefulSet's replacement is scheduled only then, and a tie is broken at
//! random. A move is made only if it is useful in those cases too. If not, the next cycle sees
//! what really happened.

use evictwise_model::{NodeId, Pod, PodId, Timestamp, WhatIf};
use evictwise_placement::{Landing, Predictor, SchedulerConfig, Timing};
use foldhash::{HashMap, HashSet};

use super::{landing::Course, paper};

/// How many of the latest moves are kept, which bounds the cost of each further one. The older a
/// move, the likelier that the scheduler has long dealt with it.
const KEPT: usize = 64;
/// How many late replacements are predicted again for each further move.
const RECHECKED: usize = 4;

#[derive(Default)]
pub(super) struct Trail(Vec<Trace>);

struct Trace {
    old: Pod,
    home: NodeId,
    new: PodId,
    seat: NodeId,
    /// The other nodes that it may land on, by name.
    rivals: Vec<NodeId>,
    /// It may be scheduled after the replacements of pods that are evicted later.
    is_late: bool,
    may_return: bool,
}

impl Trail {
    /// `world` shows the move made.
    pub fn push(
        &mut self,
        world: &WhatIf,
        old: Pod,
        new: PodId,
        course: &Course,
        may_return: bool,
    ) {
        let (Some(home), Some(seat)) = (world.node_of(&old), course.seat) else { return };
        let mut rivals: Vec<_> =
            course.nodes.iter().filter(|node| **node != seat).copied().collect();
        rivals.sort_by_cached_key(|id| world.node(*id).map(|node| node.name()));
        rivals.dedup();
        let timing = course.prediction.replacement.as_ref().map(|new| new.timing);
        let is_late = !matches!(timing, Some(Timing::WhileTerminating | Timing::WhileRunning))
            || course.prediction.waits_for_exit;
        if self.0.len() == KEPT {
            self.0.remove(0);
        }
        self.0.push(Trace { home: home.id, old, new, seat, rivals, is_late, may_return });
    }

    /// Makes the evicted pods still terminating, and their late replacements not yet created.
    /// Returns whether that changes anything.
    pub fn slow_down(&self, world: &mut WhatIf) -> bool {
        // All removals come first, so that no pod takes the id of one that is still to be removed.
        self.0.iter().filter(|trace| trace.is_late).for_each(|trace| world.remove_pod(trace.new));
        for trace in &self.0 {
            let mut old = trace.old.clone();
            old.meta.terminating = true;
            world.put_pod(old);
        }
        !self.0.is_empty()
    }

    /// Breaks the earlier ties the other way, towards the nodes that `course` counts on. Returns
    /// whether that changes anything.
    pub fn break_ties(&self, world: &mut WhatIf, course: &Course) -> bool {
        let mut arrivals: HashMap<NodeId, usize> =
            course.nodes.iter().map(|node| (*node, 0)).collect();
        let mut is_changed = false;
        for trace in &self.0 {
            if arrivals.contains_key(&trace.seat) {
                continue;
            }
            let rival = trace
                .rivals
                .iter()
                .min_by_key(|node| arrivals.get(node).copied().unwrap_or(usize::MAX));
            let Some(node) = rival.and_then(|id| world.node(*id)) else { continue };
            arrivals.entry(node.id).and_modify(|count| *count += 1);
            let name = node.name().clone();
            world.edit_pod(trace.new, |pod| pod.node_name = Some(name));
            is_changed = true;
        }
        is_changed
    }

    /// Whether a late replacement would come back, or fit nowhere, if this move overtook it.
    pub fn is_spoiled_by(
        &self,
        world: &mut WhatIf,
        scheduler: &SchedulerConfig,
        pod: PodId,
        course: &Course,
        now: Timestamp,
    ) -> bool {
        let home = world.pod(pod).and_then(|pod| pod.node);
        let nodes: HashSet<NodeId> = course.nodes.iter().copied().collect();
        let late = self.0.iter().rev().filter(|trace| trace.is_late);
        let exposed = late.filter(|trace| nodes.contains(&trace.seat) || Some(trace.home) == home);
        exposed.take(RECHECKED).any(|trace| {
            let mut world = world.nested();
            let seat = nodes.get(&trace.seat).copied().or(course.seat);
            paper::replace(&mut world, pod, &course.prediction, seat, now);
            let predictor = Predictor::new(&world, scheduler);
            world.pod(trace.new).is_some_and(|late| match predictor.schedule(&late).estimate() {
                Landing::Nowhere | Landing::Preempts(_) => true,
                landing => !trace.may_return && landing.nodes().contains(&trace.home),
            })
        })
    }
}
