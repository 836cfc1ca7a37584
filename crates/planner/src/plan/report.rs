//! A plan as a plain value, which keeps its meaning when the cluster has changed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use evictwise_model::{Cluster, Name, NodeRef, Resources, Workload};
use evictwise_rules::groups::{PodKey, StoredGroup};
use evictwise_simulation::Destination;

use super::{Consolidation, Handover, PendingPod, SkipReason};

/// What one cycle did, or would do. It displays as the cycle's summary.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// In the order in which they were made.
    pub groups: Vec<Group>,
    /// One for each strategy that wanted a pod to go which did not. Pods that a strategy's
    /// `namespaces` and `labelSelector` leave out are not listed.
    pub stays: Vec<Stay>,
    pub skipped: Vec<Skipped>,
    /// One for each profile that enables Consolidate.
    pub consolidations: Vec<Consolidation>,
    /// The pods that MakeRoom has looked at, the most important first.
    pub pending: Vec<PendingPod>,
    /// A group needs another cycle.
    pub has_group_under_way: bool,
    /// Further moves wait until some of those in flight are done.
    pub lacks_slots: bool,
    pub handover: Handover,
    /// How often a node's mark or its stored group was written.
    pub mark_changes: usize,
    /// Annotations that do not do what their author surely meant.
    pub warnings: BTreeSet<String>,
    /// Every node, by name.
    pub nodes: Vec<NodeLoad>,
    /// What metrics-server should come to measure on the nodes that pods have left or gone to.
    pub expected_loads: BTreeMap<Name, Resources>,
}

impl Plan {
    /// Those of every group, in order.
    pub fn moves(&self) -> impl Iterator<Item = &Move> {
        self.groups.iter().flat_map(|group| &group.moves)
    }

    /// Whether it leaves moves that need not wait for the next regular cycle.
    pub fn needs_follow_up(&self) -> bool {
        let has_met_limit = || self.stays.iter().any(|it| matches!(it.why, SkipReason::Limit(_)));
        self.lacks_slots || (self.has_group_under_way && !has_met_limit())
    }

    /// Whether it moves nothing, and leaves no group half done.
    pub fn is_quiet(&self) -> bool {
        self.groups.is_empty() && !self.has_group_under_way
    }

    pub(super) fn update_loads(&mut self, cluster: &Cluster) {
        for node in &mut self.nodes {
            node.after = cluster.node_named(&node.name).map(requested).unwrap_or_default();
        }
    }
}

/// Moves that serve one purpose, and are worth making only together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    /// None for a single move, whose reason is its purpose.
    pub purpose: Option<String>,
    /// Whether its purpose is to empty a node.
    pub frees_node: bool,
    /// Those that were made, in order. There is at least one.
    pub moves: Vec<Move>,
    /// How many more are left to later cycles.
    pub remaining: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub pod: PodKey,
    pub workload: Option<Workload>,
    pub from: Name,
    /// Where the plan counts the replacement: the likeliest node. None if there is no replacement.
    pub to: Option<Name>,
    /// The prediction in words, such as `n2` or `one of n2, n3`.
    pub landing: String,
    /// The prediction with every check on. None for a pod that is only removed.
    pub destination: Option<Destination>,
    pub origin: Origin,
    /// What is wrong with the pod where it is.
    pub reason: String,
    /// The purpose of its group. None for a single move.
    pub group: Option<String>,
    /// Any node will do, its own included.
    pub is_restart: bool,
    /// It is a restart, or the policy switches checks off for it, so the guard's SameNode must not stop it.
    pub lifts_same_node: bool,
    /// It goes only because checks are off: the replacement may well stay Pending.
    pub is_forced: bool,
    /// Its workload cannot spare it, so it may go only if a guard starts the replacement first.
    pub is_surge: bool,
}

impl Move {
    /// The node that the replacement is to be nominated to.
    pub fn steered_to(&self) -> Option<&Name> {
        self.to.as_ref().filter(|_| self.destination.as_ref().is_some_and(|it| it.steered))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stay {
    pub pod: PodKey,
    pub workload: Option<Workload>,
    pub node: Name,
    pub origin: Origin,
    /// What is wrong with the pod where it is.
    pub reason: String,
    pub why: SkipReason,
}

/// A strategy that could do nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub origin: Origin,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Origin {
    pub profile: Name,
    pub strategy: Name,
}

/// A node's requests, with its count of pods under `pods`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeLoad {
    pub name: Name,
    pub allocatable: Resources,
    pub before: Resources,
    pub after: Resources,
}

impl NodeLoad {
    pub(crate) fn of_all(cluster: &Cluster) -> Vec<Self> {
        let unchanged = cluster.nodes().map(|node| Self {
            name: node.name().clone(),
            allocatable: node.allocatable.clone(),
            before: requested(node),
            after: requested(node),
        });
        let mut nodes: Vec<_> = unchanged.collect();
        nodes.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        nodes
    }
}

fn requested(node: NodeRef) -> Resources {
    let mut requests = node.load.demand.requests.clone();
    requests.set(Resources::PODS, node.load.pods);
    requests
}

impl Origin {
    /// Whether this strategy has formed the group.
    pub(crate) fn owns(&self, group: &StoredGroup) -> bool {
        self.profile == group.profile && self.strategy == group.strategy
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.profile, self.strategy)
    }
}
