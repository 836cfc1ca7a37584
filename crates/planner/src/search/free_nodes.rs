//! The search for Consolidate: which nodes to keep, and the groups that free the others.
//!
//! The cheapest cover chooses the nodes. The other nodes' pods are fitted onto them, and more nodes
//! are kept where that fails. Exchanges of nodes then lower the cost further, and last
//! the pods that need not make way stay.

use foldhash::HashMap;

use super::{
    Bounds, KeepReason,
    cover::Choice,
    exchange::Exchanges,
    layout::{Layout, NodeIndex, PodIndex},
    selection::{Goal, Selection},
    sequence::Step,
    survival::Survival,
};
use crate::strategy::Context;

/// The layout shows the rest: a node of the pool is freed unless it is open.
pub(crate) struct Freeing {
    /// The best saving for each move first.
    pub steps: Vec<Step>,
    /// For each node that stays, with the pod that the reason is about. A node with a pod that
    /// cannot leave may have none.
    pub reasons: HashMap<NodeIndex, (Option<PodIndex>, KeepReason)>,
    /// Given the pods and nodes that must stay, the thresholds and `minNodes`.
    pub bounds: Bounds,
}

pub(crate) fn free_nodes<'a>(
    layout: &mut Layout<'a>,
    context: &Context<'a>,
    goal: &Goal,
) -> Freeing {
    let mut selection = Selection::new(layout, goal);
    let mut choices = selection.choices.clone();
    for node in selection.layout.pool().filter(|node| selection.layout.was_freed(*node)) {
        choices[node] = Choice::Optional;
    }
    let bounds = Bounds::of(&selection.cover, &goal.costs, &choices);
    selection.keep_nodes_of_held_pods();
    selection.reopen_needed_nodes();
    let first_open = selection.layout.open.clone();
    let work = selection.layout.work;

    selection.free_most_within_limit();
    selection.keep_cheapest_cover();
    let mut exchanges = Exchanges::new(&selection);
    exchanges.improve(&mut selection, bounds.cost);
    selection.layout.spare_moves(work - selection.layout.work);
    let planned = selection.cost();
    let mut steps = selection.rank_steps();
    // Other destinations may do for the nodes whose moves worked in no order.
    if selection.cost() > planned && exchanges.close_each(&mut selection) {
        steps = selection.rank_steps();
    }

    if !steps.is_empty()
        && let Some(mut survival) =
            Survival::new(selection.layout, context, goal.survives_loss_of, &first_open)
    {
        loop {
            let reopened = survival.reopen_until_safe(selection.layout, &goal.costs);
            if reopened.is_empty() {
                break;
            }
            for node in reopened {
                selection.keep(node, None, KeepReason::SurviveLossOf(goal.survives_loss_of));
            }
            steps = selection.rank_steps();
        }
    }
    selection.explain_the_rest();
    Freeing { steps, reasons: selection.reasons, bounds }
}

impl Selection<'_, '_> {
    fn explain_the_rest(&mut self) {
        let has_least = self.layout.open.len() <= self.goal.min_nodes as usize;
        for node in self.layout.open.clone() {
            if self.reasons.contains_key(&node) || self.layout.fixed_pods(node).next().is_some() {
                continue;
            }
            let reason = if has_least {
                (None, KeepReason::MinNodes(self.goal.min_nodes))
            } else {
                self.layout.why_not_emptied(node)
            };
            self.reasons.insert(node, reason);
        }
    }
}
