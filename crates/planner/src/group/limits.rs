//! The caps on evictions in one cycle and in one hour.

use evictwise_model::{Name, PodRef, Uid};
use foldhash::{HashMap, HashSet};

use crate::policy::EvictionLimits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Limit {
    #[strum(to_string = "maxNoOfPodsToEvictTotal")]
    Total,
    #[strum(to_string = "maxNoOfPodsToEvictPerHour")]
    Hour,
    /// The policy's, or the strategy's own.
    #[strum(to_string = "the limit of evictions from one node")]
    Node,
    #[strum(to_string = "maxNoOfPodsToEvictPerNamespace")]
    Namespace,
}

impl Limit {
    /// Why the cycle ends there, for a limit that leaves room for no other pod either.
    pub(crate) fn end_of_cycle(self) -> Option<&'static str> {
        match self {
            Self::Total => Some("maxNoOfPodsToEvictTotal is reached"),
            Self::Hour => Some("maxNoOfPodsToEvictPerHour is reached"),
            Self::Node | Self::Namespace => None,
        }
    }
}

/// Those of a regular cycle and its follow-ups.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Evictions {
    pods: HashSet<Uid>,
    total: u32,
    /// With those of earlier cycles.
    pub in_last_hour: u32,
    by_node: HashMap<Option<Name>, u32>,
    by_namespace: HashMap<Name, u32>,
}

impl Evictions {
    pub fn record(&mut self, pod: PodRef) {
        self.pods.insert(pod.meta.uid.clone());
        self.total += 1;
        self.in_last_hour = self.in_last_hour.saturating_add(1);
        *self.by_node.entry(pod.node_name.clone()).or_default() += 1;
        *self.by_namespace.entry(pod.meta.namespace.clone()).or_default() += 1;
    }

    pub fn includes(&self, pod: PodRef) -> bool {
        self.pods.contains(&pod.meta.uid)
    }

    /// How many more the cycle may make, on whichever nodes.
    pub fn left_under(&self, limits: EvictionLimits) -> usize {
        let in_cycle = limits.total.map(|most| most.saturating_sub(self.total));
        let in_hour = limits.per_hour.map(|most| most.saturating_sub(self.in_last_hour));
        let left = in_cycle.into_iter().chain(in_hour).min().map_or(usize::MAX, |it| it as usize);
        if limits.allow_any() { left } else { 0 }
    }

    /// The first limit that the pod's eviction would exceed.
    pub fn exceeded(&self, limits: EvictionLimits, pod: PodRef) -> Option<Limit> {
        let counts = [
            (Limit::Total, limits.total, Some(&self.total)),
            (Limit::Hour, limits.per_hour, Some(&self.in_last_hour)),
            (Limit::Node, limits.per_node, self.by_node.get(&pod.node_name)),
            (Limit::Namespace, limits.per_namespace, self.by_namespace.get(&pod.meta.namespace)),
        ];
        let mut counts = counts.into_iter();
        counts
            .find(|(_, most, count)| most.is_some_and(|most| count.copied().unwrap_or(0) >= most))
            .map(|found| found.0)
    }
}
