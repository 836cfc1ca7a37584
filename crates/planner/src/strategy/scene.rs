//! What a strategy gets to see.

use evictwise_model::{
    Cluster, Name, Node, NodeId, NodeRef, Pod, PodRef, Qos, Selector, Timestamp,
};
use evictwise_rules::marks::NodeMark;

use crate::usage::Usage;

pub(crate) const PREFER_NO_EVICTION: &str = "descheduler.alpha.kubernetes.io/prefer-no-eviction";

/// The cluster with the moves planned so far: their pods have gone, and the replacements are on
/// their predicted nodes, not yet Ready.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub cluster: &'a Cluster,
    pub now: Timestamp,
    pub(crate) usage: &'a Usage,
    pub(crate) selected_nodes: &'a SelectedNodes,
    /// As a strategy is prepared: the nodes to which it has moved pods while more of its moves wait.
    pub(crate) being_filled: Option<&'a foldhash::HashSet<Name>>,
    /// Scenes of one cycle with the same revision show the same cluster. None turns caching off.
    pub(crate) revision: Option<usize>,
}

/// The Ready nodes that the policy's `nodeSelector` takes.
#[derive(Clone)]
pub(crate) struct SelectedNodes {
    by_name: Vec<NodeId>,
    includes: Vec<bool>,
}

impl SelectedNodes {
    pub fn new(cluster: &Cluster, selector: Option<&Selector>) -> Self {
        let is_selected =
            |node: &NodeRef| selector.is_none_or(|own| own.matches(&node.meta.labels));
        let mut nodes: Vec<_> =
            cluster.nodes().filter(|node| node.ready).filter(is_selected).collect();
        nodes.sort_unstable_by_key(NodeRef::name);
        let mut includes = vec![false; cluster.node_id_bound()];
        nodes.iter().for_each(|node| includes[node.id.index()] = true);
        Self { by_name: nodes.iter().map(|node| node.id).collect(), includes }
    }

    pub fn node_count(&self) -> usize {
        self.by_name.len()
    }

    pub fn includes(&self, node: NodeId) -> bool {
        self.includes.get(node.index()).is_some_and(|included| *included)
    }
}

impl<'a> Scene<'a> {
    /// The Ready nodes that the policy's `nodeSelector` takes, by name.
    pub fn nodes(self) -> impl Iterator<Item = NodeRef<'a>> {
        self.selected_nodes.by_name.iter().filter_map(|id| self.cluster.node(*id))
    }

    /// The node that the pod is on.
    pub fn home(self, pod: PodRef) -> Option<NodeRef<'a>> {
        self.cluster.node(pod.node?)
    }

    /// The unfinished pods on [`Scene::nodes`] that pass a test, the least important first: by
    /// priority, quality of service and `prefer-no-eviction`, then by name.
    pub fn victims(self, mut test: impl FnMut(PodRef<'a>) -> bool) -> Vec<PodRef<'a>> {
        in_victim_order(self.pods().filter(|pod| pod.is_active() && test(*pod)))
    }

    /// Finished pods too, in no particular order.
    pub(super) fn pods(self) -> impl Iterator<Item = PodRef<'a>> {
        let pods = self.nodes().flat_map(move |node| self.cluster.pods_on(node.id));
        pods.filter(|pod| !pod.meta.terminating)
    }

    pub(super) fn seconds_since(self, time: Timestamp) -> i64 {
        self.now.duration_since(time).as_secs()
    }
}

/// Whether the node is one to spread the pod over. A marked one would take it only as a last resort.
pub(super) fn is_open_to(pod: &Pod, node: &Node) -> bool {
    !node.unschedulable && pod.spec.barring_taint(node).is_none() && NodeMark::of(node).is_none()
}

pub(super) fn in_victim_order<'a>(pods: impl Iterator<Item = PodRef<'a>>) -> Vec<PodRef<'a>> {
    let mut pods: Vec<_> = pods.collect();
    pods.sort_by_cached_key(|pod| victim_rank(pod.pod));
    pods
}

fn victim_rank(pod: &Pod) -> (Option<i32>, Qos, bool, &Name, &Name) {
    let is_reluctant = pod.meta.annotations.contains(PREFER_NO_EVICTION);
    (pod.spec.priority, pod.status.qos, is_reluctant, &pod.meta.namespace, &pod.meta.name)
}

/// Orders each run of siblings so that the next to go is always in the fullest place, which takes
/// the fewest moves. `domain_and_count` gives a pod's place and its count of pods, or drops the pod.
pub(super) fn fullest_first<'a, Place: Eq + std::hash::Hash>(
    pods: &[PodRef<'a>],
    domain_and_count: impl Fn(PodRef<'a>) -> Option<(Place, i64)>,
) -> Vec<PodRef<'a>> {
    let mut ordered = Vec::new();
    for siblings in pods.chunk_by(|one, other| one.meta.owners == other.meta.owners) {
        let mut left = foldhash::HashMap::default();
        let ranked = siblings.iter().filter_map(|pod| {
            let (place, count) = domain_and_count(*pod)?;
            let left: &mut i64 = left.entry(place).or_insert(count);
            *left -= 1;
            Some((std::cmp::Reverse(*left), *pod))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ordered.extend(ranked.into_iter().map(|(_, pod)| pod));
    }
    ordered
}
