//! Where a pod that fits nowhere could make room by pushing others out.

use evictwise_model::NodeId;

use crate::{
    Round,
    attempt::{Attempt, priority},
};

/// The scheduler itself stops looking at about this many.
const ENOUGH_CANDIDATES: usize = 100;

/// The nodes that would pass without their pods of lower priority. Which of them the scheduler
/// picks is not modelled, and past the first hundred any node with such pods is listed.
pub(crate) fn candidates(attempt: Attempt, round: &Round) -> Vec<NodeId> {
    if attempt.pod.spec.never_preempts || !attempt.profile.preempts {
        return Vec::new();
    }
    let mut candidates = Vec::new();
    for (node, _) in round.rejected.iter().filter(|(_, rejection)| rejection.yields_to_preemption())
    {
        let lower =
            attempt.view.pods_on(*node).filter(|placed| priority(placed.pod) < attempt.priority());
        let mut victims = lower.filter_map(|placed| placed.id).peekable();
        if victims.peek().is_none() {
            continue;
        }
        let fits_without = || {
            let mut view = attempt.view.clone();
            victims.for_each(|victim| view.remove(victim));
            Attempt { view: &view, ..attempt }.reject(*node).is_none()
        };
        if candidates.len() >= ENOUGH_CANDIDATES || fits_without() {
            candidates.push(*node);
        }
    }
    candidates
}
