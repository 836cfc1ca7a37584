//! Moves made on paper, for the planner and for anyone who asks "what if".

use evictwise_model::{Cluster, NodeId, Pod, PodId, PodStatus, Timestamp, WhatIf};
use evictwise_placement::Prediction;

/// Removes a pod and adds the predicted replacement, not yet Ready, on `node` or else Pending.
/// Returns the replacement, which has no UID, if there is one.
pub fn replace(
    world: &mut WhatIf,
    old: PodId,
    prediction: &Prediction,
    node: Option<NodeId>,
    now: Timestamp,
) -> Option<PodId> {
    let qos = world.pod(old)?.status.qos;
    world.evict_pod(old);
    let mut pod: Pod = prediction.replacement.as_ref()?.pod.clone();
    pod.node_name = node.and_then(|node| Some(world.node(node)?.name().clone()));
    (pod.meta.created, pod.status.qos) = (now.into(), qos);
    Some(world.put_pod(pod))
}

/// Lets a replacement start, if it has a node.
pub fn make_ready(world: &mut WhatIf, replacement: PodId, now: Timestamp) {
    world.edit_pod(replacement, |pod| {
        if pod.node_name.is_some() {
            pod.status = PodStatus::ready_at(now, pod.status.qos);
        }
    });
}

/// The node with the highest chance, and of several the first by name.
pub fn likeliest(
    cluster: &Cluster,
    chances: impl IntoIterator<Item = (NodeId, f64)>,
) -> Option<NodeId> {
    let nodes = chances.into_iter().filter_map(|(id, chance)| Some((cluster.node(id)?, chance)));
    let first = nodes.min_by(|(one, its), (other, theirs)| {
        theirs.total_cmp(its).then_with(|| one.name().cmp(other.name()))
    });
    first.map(|(node, _)| node.id)
}
