//! Where a pod that fits nowhere could make room by pushing others out.

use evictwise_model::{NodeId, Unsatisfiable};
use foldhash::HashSet;

use crate::{
    Check, Round,
    attempt::{Attempt, priority},
    filter::Filters,
    spread::Spread,
};

/// The scheduler itself stops looking at about this many.
const ENOUGH_CANDIDATES: usize = 100;

/// The checks that count pods by topology domain, and are costly to prepare.
const TOPOLOGY: [Check; 3] = [Check::Spread, Check::PodAffinity, Check::PodAntiAffinity];

/// The nodes that would pass without their pods of lower priority. Which of them the scheduler
/// picks is not modelled, and past the first hundred any node with such pods is listed.
pub(crate) fn candidates(attempt: Attempt, round: &Round) -> Vec<NodeId> {
    if attempt.pod.spec.never_preempts || !attempt.profile.preempts {
        return Vec::new();
    }
    let curable = round.rejected.iter().filter(|(_, rejection)| rejection.yields_to_preemption());
    let mut nodes = curable
        .filter_map(|(id, _)| attempt.view.node(*id))
        .filter(|node| {
            node.load.lowest_priority().is_some_and(|lowest| lowest < attempt.priority())
        })
        .peekable();
    if nodes.peek().is_none() {
        return Vec::new();
    }

    // On most nodes the victims mean nothing to the topology checks, so one answer serves them all.
    let (mut topology, mut local) = (attempt.checks.clone(), attempt.checks.clone());
    topology.off.extend(Check::ALL.iter().filter(|check| !TOPOLOGY.contains(check)));
    local.off.extend(TOPOLOGY);
    let with_victims = Filters::prepare(Attempt { checks: &topology, ..attempt });
    let entangled = entangled_nodes(attempt);

    let mut candidates = Vec::new();
    for node in nodes {
        let is_entangled = entangled.contains(&node.id);
        if !is_entangled && with_victims.reject(node).is_some() {
            continue;
        }
        let fits_without_victims = || {
            let mut view = attempt.view.clone();
            let lower = attempt
                .view
                .pods_on(node.id)
                .filter(|placed| priority(placed.pod) < attempt.priority());
            lower.filter_map(|placed| placed.id).for_each(|victim| view.remove(victim));
            let checks = if is_entangled { attempt.checks } else { &local };
            Attempt { view: &view, checks, ..attempt }.reject(node.id).is_none()
        };
        if candidates.len() >= ENOUGH_CANDIDATES || fits_without_victims() {
            candidates.push(node.id);
        }
    }
    candidates
}

/// The nodes with a nominee, or with a pod that one of the topology checks counts.
fn entangled_nodes(attempt: Attempt) -> HashSet<NodeId> {
    let Attempt { view, pod, .. } = attempt;
    let mut nodes: HashSet<_> = attempt.nominees().into_iter().map(|(node, _)| node).collect();
    if let Some(spread) = Spread::of(attempt, Unsatisfiable::DoNotSchedule) {
        nodes.extend(
            spread.constraints.iter().flat_map(|(constraint, _)| spread.selected(constraint)),
        );
    }
    for term in pod
        .spec
        .pod_affinity
        .iter()
        .flat_map(|own| own.affinity.required.iter().chain(&own.anti_affinity.required))
    {
        nodes.extend(view.pods_selected_by(term, &pod.meta.namespace).map(|placed| placed.node));
    }
    for holders in view.affinity_towards(&pod.meta.namespace) {
        let mut terms = holders.affinity.anti_affinity.required.iter();
        if terms.any(|term| view.cluster.term_selects(term, holders.namespace, pod)) {
            nodes.extend(view.nodes_of(&holders));
        }
    }
    nodes
}
