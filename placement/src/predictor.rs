//! Predicts where a replacement is scheduled.

use std::sync::LazyLock;

use evictwise_model::{Cluster, Kind, NodeId, Pod, well_known::TEMPLATE_HASH};

use crate::{
    Checks, Doubt, Landing, Prediction, Rejection, Replacement, ScheduleResult, SchedulerConfig,
    Timing, context::SchedulingContext, cycle, mounts::mounts, overlay::ClusterOverlay, pending,
    preemption, profile::STOCK_PROFILE, replacement::is_already_replaced,
};

static ALL_CHECKS: LazyLock<Checks> = LazyLock::new(Checks::default);

#[derive(Clone, Copy)]
pub struct Predictor<'a> {
    cluster: &'a Cluster,
    config: &'a SchedulerConfig,
    checks: &'a Checks,
}

/// One scheduling cycle, and where it puts the pod.
struct CycleOutcome {
    result: ScheduleResult,
    landing: Landing,
    /// No pending pod can be scheduled first in a way that is not known.
    is_uncontended: bool,
}

impl CycleOutcome {
    fn is_sure_of(&self, node: NodeId) -> bool {
        self.landing == Landing::Node(node)
            && (self.is_uncontended || self.result.feasible.len() == 1)
    }
}

impl Prediction {
    fn not_replaced() -> Self {
        Prediction {
            estimate: Landing::NotReplaced,
            doubt: None,
            returns_for_certain: false,
            result: ScheduleResult::default(),
            waits_for_exit: false,
            replacement: None,
        }
    }
}

impl<'a> Predictor<'a> {
    pub fn new(cluster: &'a Cluster, config: &'a SchedulerConfig) -> Self {
        Predictor { cluster, config, checks: &ALL_CHECKS }
    }

    /// Predicts as if the scheduler made only these checks. Without scores, all nodes that fit tie.
    #[must_use]
    pub fn with_checks(self, checks: &'a Checks) -> Self {
        Predictor { checks, ..self }
    }

    /// Where the replacement lands if the pod is evicted now. The pod may be a fresher copy than
    /// the cluster's.
    pub fn evict(&self, old: &Pod) -> Prediction {
        self.predict(old, Replacement::of(self.cluster, old).filter(|_| !is_already_replaced(old)))
    }

    /// Where the replacement lands if the pod is released from its ReplicaSet and keeps running.
    pub fn surge(&self, old: &Pod) -> Prediction {
        let replacement = Replacement::of(self.cluster, old);
        self.predict(
            old,
            replacement.map(|new| Replacement { timing: Timing::WhileRunning, ..new }),
        )
    }

    /// Where the scheduler would put this pod itself, not a replacement. If the cluster has it, it is left out.
    pub fn schedule(&self, pod: &Pod) -> Prediction {
        let unbound = Pod { node_name: None, ..pod.clone() };
        self.predict(
            pod,
            Some(Replacement { pod: unbound, timing: Timing::AfterExit, doubt: None }),
        )
    }

    fn predict(&self, old: &Pod, replacement: Option<Replacement>) -> Prediction {
        let Some(new) = &replacement else { return Prediction::not_replaced() };
        let old_node = self.cluster.node_of(old).map(|node| node.id);
        let comes_back =
            |outcome: &CycleOutcome| old_node.is_some_and(|old_node| outcome.is_sure_of(old_node));
        let after_exit = || self.run_cycle(old, &new.pod, Timing::AfterExit);

        let mut outcome = self.run_cycle(old, &new.pod, new.timing);
        let (mut returns, mut waits_for_exit) = (comes_back(&outcome), false);
        match new.timing {
            Timing::WhileTerminating | Timing::Racing if outcome.landing == Landing::Nowhere => {
                outcome = after_exit();
                (returns, waits_for_exit) =
                    (comes_back(&outcome), outcome.landing != Landing::Nowhere);
            }
            // A quick exit can let the scheduler see the old pod gone, so both must agree.
            Timing::WhileTerminating => returns = returns && comes_back(&after_exit()),
            Timing::Racing => {
                let later = after_exit();
                returns = returns && comes_back(&later);
                outcome.landing = either(outcome.landing, &later.landing);
            }
            Timing::AfterExit | Timing::WhileRunning => {}
        }
        let doubt = (new.doubt.clone().into_iter().chain(self.doubts(&new.pod)))
            .find(|doubt| outcome.result.feasible.len() > 1 || !doubt.only_affects_scores());
        Prediction {
            estimate: outcome.landing,
            returns_for_certain: returns && doubt.is_none(),
            doubt,
            result: outcome.result,
            waits_for_exit,
            replacement,
        }
    }

    fn run_cycle(&self, old: &Pod, pod: &Pod, timing: Timing) -> CycleOutcome {
        if let Some(name) = &pod.node_name {
            return self.bypass_scheduler(name);
        }
        let released;
        let mut overlay = ClusterOverlay::new(self.cluster);
        let mut freed = None;
        if let Some(stored) = self.cluster.pod_named(&old.meta.namespace, &old.meta.name) {
            match timing {
                Timing::WhileTerminating | Timing::Racing => overlay.terminate(stored.id),
                Timing::AfterExit => {
                    overlay.remove(stored.id);
                    freed = stored.occupies();
                }
                Timing::WhileRunning => {
                    let mut relabelled = stored.pod.clone();
                    relabelled.meta.labels = relabelled.meta.labels.without(TEMPLATE_HASH);
                    released = relabelled;
                    overlay.remove(stored.id);
                    stored.occupies().into_iter().for_each(|node| overlay.add(&released, node));
                }
            }
        }
        let is_uncontended = pending::place_ahead(&mut overlay, self.config, pod, freed);
        let profile = self.config.profile(&pod.spec.scheduler_name).unwrap_or(&STOCK_PROFILE);
        let context = SchedulingContext { overlay: &overlay, pod, profile, checks: self.checks };
        let result = cycle::run(context);
        let landing = if result.feasible.is_empty() {
            let candidates = preemption::candidates(context, &result);
            if candidates.is_empty() { Landing::Nowhere } else { Landing::Preempts(candidates) }
        } else if result.sample_size.is_some() {
            Landing::Sampled(result.best())
        } else {
            Landing::among(result.best())
        };
        CycleOutcome { result, landing, is_uncontended }
    }

    fn bypass_scheduler(&self, node_name: &str) -> CycleOutcome {
        let mut result = ScheduleResult::default();
        for node in self.cluster.nodes() {
            if node.name() == node_name {
                (result.feasible, result.totals) = (vec![node.id], vec![0]);
            } else {
                result.rejected.push((node.id, Rejection::NodeName));
            }
        }
        CycleOutcome {
            landing: Landing::among(result.feasible.clone()),
            result,
            is_uncontended: true,
        }
    }

    /// What keeps the scheduler's choice for this pod from being known, doubts about filters first.
    fn doubts(&self, pod: &Pod) -> Vec<Doubt> {
        if pod.node_name.is_some() {
            return Vec::new();
        }
        let (cluster, spec) = (self.cluster, &pod.spec);
        let mut doubts = match self.config.profile(&spec.scheduler_name) {
            Some(profile) => profile.doubts(&spec.demand.requests).cloned().collect(),
            None => vec![Doubt::OtherScheduler(spec.scheduler_name.clone())],
        };
        doubts.extend(spec.has_scheduling_gates.then_some(Doubt::SchedulingGates));
        doubts.extend(spec.has_resource_claims.then_some(Doubt::ResourceClaims));
        doubts.extend(mounts(cluster, pod).filter_map(|mount| mount.doubt(cluster)));

        let selects_namespaces = || {
            let others = cluster.affinity_towards(&pod.meta.namespace).map(|group| group.affinity);
            let mut terms =
                others.chain(spec.pod_affinity.as_deref()).flat_map(|affinity| affinity.terms());
            terms.any(|term| {
                term.namespace_selector.as_ref().is_some_and(|selector| !selector.is_empty())
            })
        };
        let matters = |kind: &Kind| match kind {
            Kind::Node | Kind::Pod => true,
            Kind::Namespace => selects_namespaces(),
            Kind::Service => spec.spread.is_empty(),
            Kind::CsiNode => mounts(cluster, pod)
                .any(|mount| mount.volume.is_none_or(|volume| volume.csi.is_some())),
            Kind::CsiDriver | Kind::CsiStorageCapacity => {
                mounts(cluster, pod).any(|mount| mount.waits_for_consumer())
            }
            _ => false,
        };
        doubts.extend(cluster.unreadable_kinds().filter(matters).map(Doubt::Unreadable));
        doubts.sort_by_key(Doubt::only_affects_scores);
        doubts
    }
}

/// The landing when either of two cycles may be the one that counts.
fn either(first: Landing, second: &Landing) -> Landing {
    let mut nodes = [first.nodes(), second.nodes()].concat();
    nodes.sort_unstable();
    nodes.dedup();
    match first {
        Landing::Sampled(_) => Landing::Sampled(nodes),
        Landing::Preempts(_) => Landing::Preempts(nodes),
        _ => Landing::among(nodes),
    }
}
