//! Whether the place where a replacement will land is worth the eviction.

use evictwise_model::{Cluster, Name, NodeId, NodeRef, PodRef};
use evictwise_placement::{
    Check, Checks, Doubt, Landing, Prediction, Predictor, Replacement, SchedulerConfig,
    StartBlocker, fits_any_node, volume_doubt,
};

use super::{Obstacles, Why, paper, step::Step};
use crate::policy::Fit;
use crate::strategy::{Goal, NodeTest, Proposal, Scene};

/// Where the scheduler scores only a sample of the nodes, no landing is certain. A move is then
/// made if it has at least this chance of being useful.
const LIKELY_ENOUGH: f64 = 0.9;

/// One pod under one strategy.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub scheduler: &'a SchedulerConfig,
    pub step: &'a Step<'a>,
    /// Every strategy of the cycle, this one included.
    pub steps: &'a [Step<'a>],
    pub fit: &'a Fit,
    /// The old pod keeps running until its replacement is available.
    pub is_surge: bool,
}

/// A prediction that makes a move useful.
pub(super) struct Course {
    pub prediction: Prediction,
    /// The useful nodes that it may land on.
    pub nodes: Vec<NodeId>,
    /// The likeliest of them.
    pub seat: Option<NodeId>,
}

impl Course {
    /// The scheduler does not ask whether a volume can be attached, so its scores are no safeguard.
    pub fn check_attachment(&self, cluster: &Cluster, pod: PodRef) -> Result<(), Why> {
        let nodes = || self.nodes.iter().chain(&self.prediction.result.feasible);
        let left = pod.node.filter(|home| nodes().any(|node| node != home));
        let stall = left.and_then(|home| StartBlocker::away_from(cluster, &pod, home));
        stall.map_or(Ok(()), |stall| Err(Why::Stalls(stall)))
    }
}

enum Fault<'a> {
    SameNode,
    NotBetter,
    Conflict(&'a Name),
    Check(&'a str, String),
}

impl Trial<'_> {
    pub fn predict(&self, cluster: &Cluster, pod: PodRef, checks: &Checks) -> Prediction {
        let predictor = Predictor::new(cluster, self.scheduler).with_checks(checks);
        if self.is_surge { predictor.surge(&pod) } else { predictor.evict(&pod) }
    }

    /// Rules out, for far less than a prediction, a move that has no better node to go to.
    pub fn screen(&self, scene: Scene, pod: PodRef, proposal: &Proposal) -> Result<(), Why> {
        if proposal.goal == Goal::Restart {
            return Ok(());
        }
        if scene.cluster.eviction_fails_job(&pod) {
            return Err(Why::FailsJob);
        }
        let replacement = Replacement::of(scene.cluster, &pod);
        match &replacement {
            Some(Replacement { doubt: Some(Doubt::Changing), .. }) => return Err(Why::Changing),
            // Only the `evict` annotation lets an ownerless pod get this far.
            None if pod.meta.controller().is_some() => return Err(Why::NotReplaced),
            _ => {}
        }
        let (cluster, new) = (scene.cluster, replacement.as_ref().map_or(pod.pod, |new| &new.pod));
        let nodes: Box<dyn Iterator<Item = NodeRef>> = match &proposal.shortlist {
            Some(shortlist) => Box::new(shortlist.iter().filter_map(|id| cluster.node(*id))),
            None => Box::new(cluster.nodes()),
        };
        let better =
            nodes.filter(|node| Some(node.id) != pod.node && self.is_better(proposal, *node));
        fits_any_node(cluster, self.scheduler, &self.fit.checks, new, better)
            .map_err(|counts| Why::NoBetterNode(Obstacles::new(counts)))
    }

    /// A prediction takes a volume that it cannot see to reach every node. A pod that trusted that
    /// could stay Pending for good, unless all it needs is its own node back.
    pub fn check_volumes(
        &self,
        cluster: &Cluster,
        pod: PodRef,
        goal: Goal,
        checks: &Checks,
    ) -> Result<(), Why> {
        let Some(doubt) = volume_doubt(cluster, &pod).filter(|_| checks.is_on(Check::Volumes))
        else {
            return Ok(());
        };
        let can_return = || {
            let result =
                Predictor::new(cluster, self.scheduler).with_checks(checks).schedule(&pod).result;
            pod.node.is_some_and(|home| result.feasible.contains(&home))
        };
        let is_safe = goal == Goal::Restart && doubt != Doubt::FreshVolume && can_return();
        if is_safe { Ok(()) } else { Err(Why::UnseenVolume(doubt)) }
    }

    /// Every likely node must be useful. With the scores off, one that fits is enough.
    pub fn judge(
        &self,
        scene: Scene,
        pod: PodRef,
        proposal: &Proposal,
        prediction: Prediction,
        checks: &Checks,
    ) -> Result<Course, Why> {
        let (cluster, result) = (scene.cluster, &prediction.result);
        let is_scored = checks.is_on(Check::Scores);
        let chances = match prediction.estimate() {
            Landing::NotReplaced => {
                return Ok(Course { prediction, nodes: Vec::new(), seat: None });
            }
            Landing::Nowhere => return Err(Why::NoNode(Obstacles::of(result))),
            Landing::Preempts(_) => return Err(Why::Preempts),
            _ if is_scored => prediction.chances(),
            _ => result.feasible.iter().map(|node| (*node, 1.0)).collect(),
        };
        let objections = self.objections(scene, pod, proposal.goal);
        let fault = |id| self.fault(scene, pod, proposal, &objections, cluster.node(id)?);
        let (useful, faulty): (Vec<_>, Vec<_>) =
            chances.into_iter().partition(|(node, _)| fault(*node).is_none());

        let is_sampled = is_scored && matches!(prediction.estimate(), Landing::Sampled(_));
        let risk: f64 = faulty.iter().map(|(_, chance)| chance).sum();
        let is_bearable =
            faulty.is_empty() || !is_scored || (is_sampled && 1.0 - risk >= LIKELY_ENOUGH);
        if is_bearable && !useful.is_empty() {
            let nodes = useful.iter().map(|(node, _)| *node).collect();
            return Ok(Course { seat: paper::likeliest(cluster, useful), nodes, prediction });
        }
        if is_sampled && prediction.estimate().nodes().iter().all(|best| fault(*best).is_none()) {
            return Err(Why::Unlikely { percent: ((1.0 - risk) * 100.0) as u8 });
        }
        // Without scores its own node always ties, and says least about why the others will not do.
        let elsewhere = faulty.into_iter().filter(|(node, _)| is_scored || Some(*node) != pod.node);
        let culprit =
            paper::likeliest(cluster, elsewhere).or(pod.node).and_then(|id| cluster.node(id));
        let node = culprit.map(|node| node.name().clone()).unwrap_or_default();
        Err(match culprit.and_then(|node| fault(node.id)) {
            Some(Fault::NotBetter) => Why::NotBetter { node },
            Some(Fault::Conflict(strategy)) => Why::Conflict { node, strategy: strategy.clone() },
            Some(Fault::Check(check, finding)) => Why::Check { node, check: check.into(), finding },
            Some(Fault::SameNode) | None => Why::SameNode {
                is_certain: prediction.estimate().nodes().len() == 1,
                outscored: result.feasible.len().saturating_sub(1),
                obstacles: Obstacles::of(result),
            },
        })
    }

    fn is_better(&self, proposal: &Proposal, node: NodeRef) -> bool {
        node.ready
            && self.step.destinations().is_none_or(|selector| selector.matches(&node.meta.labels))
            && (proposal.is_better)(node)
    }

    fn objections<'s>(
        &'s self,
        scene: Scene<'s>,
        pod: PodRef<'s>,
        goal: Goal,
    ) -> Vec<(&'s Name, NodeTest<'s>)> {
        let others = self
            .steps
            .iter()
            .filter(|other| goal == Goal::Preferred && !std::ptr::eq(*other, self.step));
        let concerned =
            others.filter(|other| other.strategy.measures_nodes() || other.covers(&pod));
        concerned
            .filter_map(|other| {
                Some((&other.origin.strategy, other.strategy.objection(scene, pod)?))
            })
            .collect()
    }

    fn fault<'s>(
        &'s self,
        scene: Scene,
        pod: PodRef,
        proposal: &Proposal,
        objections: &[(&'s Name, NodeTest)],
        node: NodeRef,
    ) -> Option<Fault<'s>> {
        if proposal.goal != Goal::Restart {
            if Some(node.id) == pod.node {
                return Some(Fault::SameNode);
            } else if !self.is_better(proposal, node) {
                return Some(Fault::NotBetter);
            }
        }
        let failed = self.fit.custom.iter().find_map(|name| {
            let finding = self
                .step
                .check(name)
                .map_or_else(Some, |check| check.reject(scene.cluster, &pod, node))?;
            Some(Fault::Check(name, finding))
        });
        failed.or_else(|| {
            objections
                .iter()
                .find(|(_, objects)| objects(node))
                .map(|(strategy, _)| Fault::Conflict(strategy))
        })
    }
}
