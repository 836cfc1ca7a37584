//! InterPodAffinity, as a filter. Terminating pods count.

use super::{Filter, filter};
use crate::{Rejection, attempt::Attempt, tally::Tally};

pub(super) fn own_affinity(attempt: Attempt<'_>) -> Option<Filter<'_>> {
    let Attempt { view, pod, .. } = attempt;
    let terms = &pod.spec.pod_affinity.as_ref()?.affinity.required;
    let namespace = &pod.meta.namespace;
    let meets_all =
        |candidate| terms.iter().all(|term| view.cluster.term_selects(term, namespace, candidate));

    let mut companions = Tally::new(view.cluster);
    for placed in
        view.pods_selected_by(terms.first()?, namespace).filter(|placed| meets_all(placed.pod))
    {
        terms.iter().for_each(|term| companions.add(&term.topology_key, placed.node, 1));
    }
    // The first pod of a group with affinity to itself has to start somewhere.
    let is_first = companions.is_empty() && meets_all(pod);
    let topologies: Vec<_> =
        terms.iter().map(|term| view.cluster.topology(&term.topology_key)).collect();
    filter(move |node| {
        let has_keys = topologies.iter().all(|topology| topology.domain_of(node.id).is_some());
        let has_company =
            || terms.iter().all(|term| companions.get(&term.topology_key, node.id) > 0);
        (!(has_keys && (is_first || has_company()))).then_some(Rejection::PodAffinity)
    })
}

pub(super) fn own_anti_affinity(attempt: Attempt<'_>) -> Option<Filter<'_>> {
    let Attempt { view, pod, .. } = attempt;
    let mut conflicts = Tally::new(view.cluster);
    for term in &pod.spec.pod_affinity.as_ref()?.anti_affinity.required {
        for placed in view.pods_selected_by(term, &pod.meta.namespace) {
            conflicts.add(&term.topology_key, placed.node, 1);
        }
    }
    reject_near(conflicts, Rejection::PodAntiAffinity)
}

pub(super) fn others_anti_affinity(attempt: Attempt<'_>) -> Option<Filter<'_>> {
    let Attempt { view, pod, .. } = attempt;
    let mut conflicts = Tally::new(view.cluster);
    for holders in view.affinity_towards(&pod.meta.namespace) {
        for term in &holders.affinity.anti_affinity.required {
            if view.cluster.term_selects(term, holders.namespace, pod) {
                view.nodes_of(&holders).for_each(|node| conflicts.add(&term.topology_key, node, 1));
            }
        }
    }
    reject_near(conflicts, Rejection::OthersAntiAffinity)
}

/// The pod has no required terms, and no placed pod's required anti-affinity selects it.
pub(crate) fn is_skipped(attempt: Attempt) -> bool {
    let own = attempt.pod.spec.pod_affinity.as_deref();
    own.is_none_or(|own| own.affinity.required.is_empty() && own.anti_affinity.required.is_empty())
        && others_anti_affinity(attempt).is_none()
}

fn reject_near(conflicts: Tally<'_>, rejection: Rejection) -> Option<Filter<'_>> {
    if conflicts.is_empty() {
        return None;
    }
    filter(move |node| (conflicts.total(node.id) > 0).then(|| rejection.clone()))
}
