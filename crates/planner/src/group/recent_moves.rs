//! The ways in which a cycle's latest moves can turn out otherwise than in the simulation.
//!
//! In the simulation each evicted pod has gone and its replacement is on one node. In a cluster the
//! pod takes time to stop, a StatefulSet's replacement is scheduled only then, and a tie is broken
//! at random. A move is made only if it is useful in those cases too. If not, the next cycle sees
//! what really happened.

use evictwise_model::{Cluster, NodeId, Pod, PodId, WhatIf};
use evictwise_placement::{Landing, Prediction, Timing};
use evictwise_simulation::{Review, Simulation};
use foldhash::{HashMap, HashSet};

use super::landing::TargetNodes;

/// How many of the latest moves are kept, which bounds the cost of each further one. The older a
/// move, the likelier that the scheduler has long dealt with it.
const KEPT: usize = 64;
/// How many late replacements are predicted again for each further move.
const RECHECKED: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct RecentMoves(Vec<RecentMove>);

#[derive(Clone)]
struct RecentMove {
    old: Pod,
    from: NodeId,
    new: PodId,
    to: NodeId,
    /// The other nodes that it may land on, by name.
    tied: Vec<NodeId>,
    /// It may be scheduled after the replacements of pods that are evicted later.
    is_late: bool,
    may_return: bool,
    is_steered: bool,
}

/// Whether the replacement is scheduled only once the old pod has stopped.
pub(super) fn is_late(prediction: &Prediction) -> bool {
    let timing = prediction.replacement.as_ref().map(|new| new.timing);
    !matches!(timing, Some(Timing::WhileTerminating | Timing::WhileRunning))
        || prediction.waits_for_exit
}

impl RecentMoves {
    /// `cluster` shows the move made.
    pub fn push(
        &mut self,
        cluster: &Cluster,
        old: Pod,
        new: PodId,
        prediction: &Prediction,
        targets: &TargetNodes,
        may_return: bool,
    ) {
        let (Some(from), Some(to)) = (cluster.node_of(&old), targets.likeliest) else { return };
        let mut tied = Vec::from_iter(targets.nodes.iter().copied().filter(|node| *node != to));
        tied.sort_by_cached_key(|id| cluster.node(*id).map(|node| node.name()));
        tied.dedup();
        let is_late = is_late(prediction);
        if self.0.len() == KEPT {
            self.0.remove(0);
        }
        let from = from.id;
        let is_steered = prediction.is_steered();
        self.0.push(RecentMove { from, old, new, to, tied, is_late, may_return, is_steered });
    }

    /// The cluster with the evicted pods still terminating, and their late replacements not yet
    /// created. None if that changes nothing.
    pub fn if_still_terminating<'s>(&self, simulation: &'s mut Simulation) -> Option<WhatIf<'s>> {
        let mut cluster = simulation.what_if();
        // All removals come first, so that no pod takes the id of one that is still to be removed.
        self.0.iter().filter(|each| each.is_late).for_each(|each| cluster.remove_pod(each.new));
        for each in &self.0 {
            let mut old = each.old.clone();
            old.meta.terminating = true;
            cluster.put_pod(old);
        }
        (!self.0.is_empty()).then_some(cluster)
    }

    /// The cluster with the ties broken the other way, towards these nodes where possible. None if
    /// that changes nothing.
    pub fn if_ties_fall_on<'s>(
        &self,
        targets: &TargetNodes,
        simulation: &'s mut Simulation,
    ) -> Option<WhatIf<'s>> {
        let mut arrivals: HashMap<NodeId, usize> =
            targets.nodes.iter().map(|node| (*node, 0)).collect();
        let mut cluster = simulation.what_if();
        let mut is_changed = false;
        for each in &self.0 {
            if arrivals.contains_key(&each.to) {
                continue;
            }
            let other = each
                .tied
                .iter()
                .min_by_key(|node| arrivals.get(node).copied().unwrap_or(usize::MAX));
            let Some(node) = other.and_then(|id| cluster.node(*id)) else { continue };
            arrivals.entry(node.id).and_modify(|count| *count += 1);
            let name = node.name().clone();
            cluster.edit_pod(each.new, |pod| pod.node_name = Some(name));
            is_changed = true;
        }
        is_changed.then_some(cluster)
    }

    /// Whether a late replacement would come back, or fit nowhere, if the reviewed pod's
    /// replacement were scheduled before it.
    pub fn are_spoiled_by(
        &self,
        review: &Review,
        targets: &TargetNodes,
        simulation: &mut Simulation,
    ) -> bool {
        let from = simulation.cluster().pod(review.pod).and_then(|pod| pod.node);
        let nodes: HashSet<NodeId> = targets.nodes.iter().copied().collect();
        let late = self.0.iter().rev().filter(|each| each.is_late);
        let exposed = late.filter(|each| nodes.contains(&each.to) || Some(each.from) == from);
        exposed.take(RECHECKED).any(|each| {
            let checkpoint = simulation.checkpoint();
            simulation.apply(review, nodes.get(&each.to).copied().or(targets.likeliest));
            let late = simulation.cluster().pod(each.new);
            let predictor = simulation.predictor().nominated_to(each.is_steered.then_some(each.to));
            let prediction = late.map(|late| predictor.schedule(&late));
            simulation.roll_back(&checkpoint);
            prediction.is_some_and(|prediction| match prediction.estimate() {
                Landing::Nowhere | Landing::Preempts(_) => true,
                _ if each.is_steered => !prediction.result.feasible.contains(&each.to),
                landing => !each.may_return && landing.nodes().contains(&each.from),
            })
        })
    }
}
