//! PodTopologySpread, as a filter.

use evictwise_model::{NodeRef, Unsatisfiable};

use super::{Filter, NodeTest};
use crate::{
    Rejection,
    context::SchedulingContext,
    rejected::RejectedNodes,
    spread::{Counted, Spread},
};

/// Each constraint, with its [`full_domains`].
struct Constraints(Vec<(Counted, Vec<bool>)>);

pub(super) fn prepare(context: SchedulingContext<'_>) -> Option<Filter<'_>> {
    let spread = Spread::of(context, Unsatisfiable::DoNotSchedule)?;
    let full: Vec<Vec<bool>> =
        (spread.constraints.iter()).map(|each| full_domains(context, &spread, each)).collect();
    Some(Box::new(Constraints(spread.constraints.into_iter().zip(full).collect())))
}

impl NodeTest for Constraints {
    fn reject(&self, node: NodeRef) -> Option<Rejection> {
        self.0.iter().find_map(|(counted, full)| {
            let domain = counted.topology.domain_of(node.id);
            domain.is_none_or(|it| full[it.index()]).then(|| rejection(counted, domain.is_some()))
        })
    }

    /// Whole zones fail here, and a copy of the key for each node would be most of the cost.
    fn retain(&self, nodes: &mut Vec<NodeRef>, rejected: &mut RejectedNodes) {
        for (counted, full) in &self.0 {
            let domain = |node: &NodeRef| counted.topology.domain_of(node.id);
            let is_full = |node: &NodeRef| domain(node).is_some_and(|it| full[it.index()]);
            rejected.take_for(rejection(counted, false), nodes, |node| domain(node).is_none());
            rejected.take_for(rejection(counted, true), nodes, is_full);
        }
    }
}

fn rejection(counted: &Counted, has_label: bool) -> Rejection {
    let key = counted.constraint.topology_key.clone();
    if has_label { Rejection::Skew { key } } else { Rejection::MissingSpreadLabel { key } }
}

/// For each domain, whether one more pod there would exceed the skew.
fn full_domains(context: SchedulingContext, spread: &Spread, counted: &Counted) -> Vec<bool> {
    let (constraint, counts) = (&counted.constraint, spread.eligible_counts(counted));
    let eligible_counts = || counts.iter().flatten().copied();
    let wanted_domains = usize::try_from(constraint.min_domains.unwrap_or(1)).unwrap_or_default();
    let lowest = eligible_counts()
        .min()
        .filter(|_| eligible_counts().count() >= wanted_domains)
        .unwrap_or(0);
    let labels = &context.pod.meta.labels;
    let itself = i64::from(
        constraint.label_selector.as_ref().is_some_and(|selector| selector.matches(labels)),
    );
    counts
        .iter()
        .map(|count| count.unwrap_or(0) + itself - lowest > i64::from(constraint.max_skew))
        .collect()
}
