//! One pass of the scheduler over one pod.

use evictwise_model::{Cluster, NodeId, NodeRef, Pod};

use crate::{
    Check, Checks, Plugin, Profile, Rejection, Round,
    filter::{self, Filters},
    sampling, score,
    view::View,
};

/// Assumed when the cluster's version is not known, as with files.
const ASSUMED_MINOR_VERSION: u32 = 34;

#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub view: &'a View<'a>,
    pub pod: &'a Pod,
    pub profile: &'a Profile,
    pub checks: &'a Checks,
}

impl<'a> Attempt<'a> {
    pub fn cluster(&self) -> &'a Cluster {
        self.view.cluster
    }

    pub fn minor_version(&self) -> u32 {
        self.cluster().minor_version.unwrap_or(ASSUMED_MINOR_VERSION)
    }

    pub fn priority(&self) -> i32 {
        priority(self.pod)
    }

    pub fn run(self) -> Round {
        let filters = Filters::prepare(self);
        let nominees = self.nominees();
        let mut feasible: Vec<NodeRef> = Vec::with_capacity(self.cluster().node_count());
        let mut rejected = Vec::new();
        for node in self.view.nodes() {
            match filters.reject(node).or_else(|| self.reject_beside(&nominees, node.id)) {
                None => feasible.push(node),
                Some(rejection) => rejected.push((node.id, rejection)),
            }
            if Some(feasible.len()) == self.profile.stops_at {
                break;
            }
        }
        let sample_size = sampling::sample_size(self.cluster().node_count(), self.profile);
        let is_scored = feasible.len() > 1 && self.checks.is_on(Check::Scores);
        let scores = if is_scored { score::all(self, &feasible) } else { Vec::new() };
        Round::new(feasible.iter().map(|node| node.id).collect(), rejected, scores, sample_size)
    }

    /// Filters a single node.
    pub fn reject(self, id: NodeId) -> Option<Rejection> {
        filter::reject_one(self, self.view.node(id)?)
            .or_else(|| self.reject_beside(&self.nominees(), id))
    }

    /// Pending pods that hold a claim on a node against this pod, sorted by node.
    pub fn nominees(&self) -> Vec<(NodeId, &'a Pod)> {
        let rivals = self.view.pending().filter(|rival| priority(rival) >= self.priority());
        let mut nominees: Vec<_> = rivals
            .filter_map(|rival| {
                let node =
                    self.cluster().node_named(rival.status.detail.nominated_node.as_ref()?)?;
                Some((node.id, rival.pod))
            })
            .collect();
        nominees.sort_by_key(|(node, _)| *node);
        nominees
    }

    /// A node must pass both without the pods nominated to it and with them.
    fn reject_beside(self, nominees: &[(NodeId, &'a Pod)], id: NodeId) -> Option<Rejection> {
        let first = nominees.partition_point(|(node, _)| *node < id);
        let mut here = nominees[first..].iter().take_while(|(node, _)| *node == id).peekable();
        here.peek()?;
        let mut view = self.view.clone();
        here.for_each(|(_, nominee)| view.add(nominee, id));
        let rejection = filter::reject_one(Attempt { view: &view, ..self }, view.node(id)?)?;
        // Whether to run that plugin at all is settled before any nominee is added.
        let is_skipped =
            rejection.plugin() == Plugin::InterPodAffinity && filter::skips_pod_affinity(self);
        (!is_skipped).then_some(rejection)
    }
}

pub(crate) fn priority(pod: &Pod) -> i32 {
    pod.spec.priority.unwrap_or_default()
}
