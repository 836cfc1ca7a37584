//! PodTopologySpread, as a filter.

use evictwise_model::Unsatisfiable;

use super::{Filter, filter};
use crate::{
    Rejection,
    context::SchedulingContext,
    spread::{Counted, Spread},
};

pub(super) fn prepare(context: SchedulingContext<'_>) -> Option<Filter<'_>> {
    let spread = Spread::of(context, Unsatisfiable::DoNotSchedule)?;
    let full: Vec<Vec<bool>> =
        (spread.constraints.iter()).map(|each| full_domains(context, &spread, each)).collect();
    filter(move |node| {
        spread.constraints.iter().zip(&full).find_map(
            |(Counted { constraint, topology, .. }, full)| {
                let key = || constraint.topology_key.clone();
                match topology.domain_of(node.id) {
                    None => Some(Rejection::MissingSpreadLabel { key: key() }),
                    Some(domain) => full[domain.index()].then(|| Rejection::Skew { key: key() }),
                }
            },
        )
    })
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
