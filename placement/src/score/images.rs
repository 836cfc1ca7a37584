//! ImageLocality: how much of the pod's images the node already holds.

use evictwise_model::{Name, NodeRef};

use super::MAX_SCORE;
use crate::attempt::Attempt;

const NOT_WORTH_COUNTING: i64 = 23 << 20;
const MOST_PER_CONTAINER: i64 = 1000 << 20;

pub(super) fn score(attempt: Attempt, nodes: &[NodeRef]) -> Option<Vec<i64>> {
    let (cluster, containers) = (attempt.cluster(), &attempt.pod.spec.containers);
    let images: Vec<_> = containers
        .iter()
        .filter_map(|container| cluster.image(&tagged(&container.image)))
        .collect();
    if images.is_empty() {
        return Some(vec![0; nodes.len()]);
    }
    let mut held = vec![0i64; cluster.node_id_bound()];
    for image in images {
        // A rare image counts for less, or every pod would follow it to one node.
        let share = image.nodes.len() as f64 / cluster.node_count() as f64;
        for node in image.nodes {
            held[node.index()] =
                held[node.index()].saturating_add((image.size as f64 * share) as i64);
        }
    }
    let most = MOST_PER_CONTAINER * containers.len().max(1) as i64;
    let scores = nodes.iter().map(|node| {
        let bytes = held[node.id.index()].clamp(NOT_WORTH_COUNTING, most);
        MAX_SCORE * (bytes - NOT_WORTH_COUNTING) / (most - NOT_WORTH_COUNTING)
    });
    Some(scores.collect())
}

fn tagged(image: &Name) -> Name {
    if image.rfind(':') > image.rfind('/') {
        image.clone()
    } else {
        format!("{image}:latest").into()
    }
}
