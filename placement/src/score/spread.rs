//! PodTopologySpread, as a score: fewer matching pods in the node's domains score higher.

use evictwise_model::{NodeId, NodeRef, Topology, Unsatisfiable, well_known::HOSTNAME};

use super::MAX_SCORE;
use crate::{context::SchedulingContext, sampling::sample_size, spread::Spread};

pub(super) fn score(context: SchedulingContext, nodes: &[NodeRef]) -> Option<Vec<i64>> {
    let spread = Spread::of(context, Unsatisfiable::ScheduleAnyway)?;
    let cluster = context.cluster();
    let taking_part: Vec<NodeId> =
        nodes.iter().map(|node| node.id).filter(|id| spread.takes_part(*id)).collect();

    let mut raw_scores = vec![0.0f64; cluster.node_id_bound()];
    for (constraint, topology) in &spread.constraints {
        let per_node = constraint.topology_key == HOSTNAME;
        let (counts, domains) = if per_node {
            let mut counts = vec![0; cluster.node_id_bound()];
            spread.selected(constraint).for_each(|node| counts[node.index()] += 1);
            (counts, taking_part.len())
        } else {
            (spread.counts(constraint, topology), distinct_domains(topology, &taking_part))
        };
        let scored_domains = domains.min(sample_size(cluster.node_count(), context.profile));
        let weight = (scored_domains as f64 + 2.0).ln();
        for node in &taking_part {
            let Some(domain) = topology.domain_of(*node) else { continue };
            let count = counts[if per_node { node.index() } else { domain.index() }];
            raw_scores[node.index()] +=
                count as f64 * weight + (f64::from(constraint.max_skew) - 1.0);
        }
    }

    let raw_scores: Vec<i64> = raw_scores.into_iter().map(|sum| sum.round() as i64).collect();
    let raw = |node: NodeId| raw_scores[node.index()];
    let lowest = taking_part.iter().map(|node| raw(*node)).min().unwrap_or_default();
    let highest = taking_part.iter().map(|node| raw(*node)).max().unwrap_or_default();
    let scores = nodes.iter().map(|node| match highest {
        _ if !spread.takes_part(node.id) => 0,
        0 => MAX_SCORE,
        _ => MAX_SCORE * (highest + lowest - raw(node.id)) / highest,
    });
    Some(scores.collect())
}

/// Nodes without the label make up one more domain.
fn distinct_domains(topology: &Topology, nodes: &[NodeId]) -> usize {
    let unlabelled = topology.values().len();
    let mut seen = vec![false; unlabelled + 1];
    for node in nodes {
        seen[topology.domain_of(*node).map_or(unlabelled, |domain| domain.index())] = true;
    }
    seen.into_iter().filter(|seen| *seen).count()
}
