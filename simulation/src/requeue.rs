//! Which unschedulable replacements are worth another try, as with the scheduler's queueing hints.

use std::sync::Arc;

use evictwise_model::{AffinityTerm, Cluster, NodeId, Pod, PodId, Taint};
use evictwise_placement::{Checks, SchedulerConfig, affects_fit, fits_any_node};
use foldhash::HashMap;

/// Something after which the scheduler tries unschedulable pods again.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    /// This pod has come or gone.
    Pod(Arc<Pod>),
    /// This node is new, or has more room.
    Room(NodeId),
    /// A node has gone, and perhaps with it the emptiest domain of a spread.
    NodeRemoved,
}

/// Changes, indexed for testing many pods against them.
#[derive(Default)]
pub(crate) struct Changes<'a> {
    pods_by_namespace: HashMap<&'a str, Vec<&'a Pod>>,
    has_cross_namespace_affinity: bool,
    nodes: Vec<NodeId>,
    has_removed_node: bool,
}

fn has_cross_namespace_affinity(pod: &Pod) -> bool {
    pod.spec.pod_affinity.as_ref().is_some_and(|it| !it.terms().all(AffinityTerm::is_local))
}

impl<'a> Changes<'a> {
    pub fn new(changes: &'a [Change]) -> Self {
        let mut all = Self::default();
        for change in changes {
            match change {
                Change::Pod(pod) => {
                    all.pods_by_namespace.entry(&pod.meta.namespace).or_default().push(pod);
                    all.has_cross_namespace_affinity |= has_cross_namespace_affinity(pod);
                }
                Change::Room(node) => all.nodes.push(*node),
                Change::NodeRemoved => all.has_removed_node = true,
            }
        }
        all.nodes.sort_unstable();
        all.nodes.dedup();
        all
    }

    /// False where a prediction would fail as before.
    pub fn may_let_fit(
        &self,
        cluster: &Cluster,
        scheduler: &SchedulerConfig,
        pod: PodId,
        depends_on_other_pods: bool,
    ) -> bool {
        let Some(pod) = cluster.pod(pod) else { return false };
        let is_affected = || {
            let affects = |other: &&Pod| affects_fit(cluster, scheduler, other, &pod);
            if self.has_cross_namespace_affinity || has_cross_namespace_affinity(&pod) {
                return self.pods_by_namespace.values().flatten().any(affects);
            }
            let near = self.pods_by_namespace.get(pod.meta.namespace.as_str());
            near.into_iter().flatten().any(affects)
        };
        let has_room = || {
            // In a drain most changes are on cordoned nodes, and preparing the filters takes time.
            let nodes = self.nodes.iter().filter_map(|id| cluster.node(*id));
            let mut open = nodes
                .filter(|node| !node.unschedulable || pod.spec.tolerates(&Taint::UNSCHEDULABLE))
                .peekable();
            open.peek().is_some()
                && fits_any_node(cluster, scheduler, &Checks::default(), &pod, open).is_ok()
        };
        // A node name in the template bypasses the scheduler.
        ((depends_on_other_pods && (self.has_removed_node || is_affected())) || has_room())
            && cluster.controller_of(&pod).is_none_or(|owner| owner.template.node_name.is_none())
    }
}
