//! Whether a surge may start.

use evictwise_model::{Controller, Pod, Timestamp, Uid, well_known::TEMPLATE_HASH};
use evictwise_placement::{Check, Checks, Landing, Predictor, SchedulerConfig};

use super::{
    ActiveSurge, DeleteOptions, Obstacle, Slot, Slots, State, after, has_surge_marker, time_until,
};
use crate::autoscalers::is_drained_by_karpenter;
use crate::learning::Memory;
use crate::{BudgetBlock, CallerKind, Case, Cause, Forecast, Mode, NodeState, pod_start};

/// What a decision on a surge needs beyond the [`Case`].
#[derive(Clone, Debug)]
pub struct SurgeContext<'a> {
    pub now: Timestamp,
    pub scheduler: &'a SchedulerConfig,
    pub memory: &'a Memory,
    pub slots: &'a Slots,
    /// What keeps this guard from starting any surge.
    pub veto: Option<Obstacle>,
}

impl<'a> SurgeContext<'a> {
    /// Those of a guard that may surge and has no surge under way.
    pub fn new(now: Timestamp, scheduler: &'a SchedulerConfig, memory: &'a Memory) -> Self {
        Self { now, scheduler, memory, slots: Slots::NONE, veto: None }
    }
}

/// All that it takes to start a surge: take the slot, then release the pod with this state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub pod: Pod,
    pub slot: Slot,
    pub state: State,
    /// As for [`Slots::take`].
    pub stalled: Vec<Uid>,
    /// The refusal that stands if the surge cannot be started after all.
    pub(crate) otherwise: Cause,
}

impl Case<'_> {
    /// The surge that would move a pod held for its workload's size, wherever the replacement lands.
    pub fn surge(&self, cause: &Cause, context: &SurgeContext) -> Result<Start, Obstacle> {
        let pod = self.pod;
        let now = context.now;
        match (self.standing_surge_obstacle(), &context.veto) {
            (Some(obstacle @ (Obstacle::NotADeployment | Obstacle::UnknownDeployment)), _)
            | (Some(obstacle), None) => return Err(obstacle),
            (_, Some(veto)) => return Err(veto.clone()),
            (None, None) => {}
        }
        let deployment = self.owner.ok_or(Obstacle::UnknownDeployment)?;

        let last_failure = State::of(pod).unwrap_or_default().last_failure;
        if let Some(last_failure) = &last_failure
            && let Some(left) = time_until(last_failure.retry_at, now)
        {
            return Err(Obstacle::BackOff { why: last_failure.why.clone(), left });
        }
        self.timing_obstacle(deployment).or_else(|| self.budget_obstacle()).map_or(Ok(()), Err)?;

        let (Some(replica_set), Some(hash), Some(node)) =
            (pod.meta.controller(), pod.meta.labels.get(TEMPLATE_HASH), &pod.node_name)
        else {
            return Err(Obstacle::NotADeployment);
        };
        let deadline = after(now, self.settings.surge_deadline);
        let slot = Slot {
            namespace: pod.meta.namespace.clone(),
            pod: pod.meta.name.clone(),
            uid: pod.meta.uid.clone(),
            resource_version: pod.meta.resource_version.clone(),
            deployment: deployment.meta.name.clone(),
            deployment_uid: deployment.meta.uid.clone(),
            node: node.clone(),
            node_stays: self.node_state == NodeState::Staying,
            started: now,
            deadline,
        };
        let stalled = self.stalled_surges(context.slots);
        context.slots.obstacle(&slot, &self.config.surges, &stalled).map_or(Ok(()), Err)?;
        let active = ActiveSurge {
            deployment: deployment.meta.name.clone(),
            replica_set: replica_set.name.clone(),
            template_hash: hash.clone(),
            replicas: deployment.replicas,
            deadline,
            delete_options: DeleteOptions::default(),
            started: Some(now),
            caller: None,
        };
        let state = State { active: Some(active), last_failure };
        Ok(Start { pod: pod.clone(), slot, state, stalled, otherwise: cause.clone() })
    }

    /// The surge that a drain could start, for a guard that wants to try its patch in a dry run.
    pub fn trial_surge(&self, context: &SurgeContext) -> Option<Start> {
        let is_enforced =
            self.settings.mode == Mode::Enforce && self.exemption(CallerKind::Other).is_none();
        let cause = Cause::Unavailable { why: "this is a trial".to_owned() };
        is_enforced.then(|| self.surge(&cause, context).ok())?
    }

    /// Where the replacement would land while the pod still runs, unless that rules a surge out.
    pub(crate) fn surge_landing(
        &self,
        context: &SurgeContext,
        forbids_same_node: bool,
    ) -> Result<String, Obstacle> {
        let predictor = Predictor::new(self.cluster, context.scheduler);
        let prediction = predictor.predict_surge(self.pod);
        let Forecast { landing, landing_problem } =
            Forecast::informed(self.cluster, self.pod, &prediction, context.memory, context.now);
        let has_no_node = matches!(landing_problem, Some(Cause::NoNode { .. }));
        match landing_problem {
            Some(Cause::SameNode { node, why }) if forbids_same_node => {
                Err(Obstacle::SameNode { node, why })
            }
            _ if self.would_fail_knative_revision(has_no_node) => Err(Obstacle::Knative),
            _ if self.would_feed_karpenter(context) => Err(Obstacle::KarpenterLoop),
            Some(Cause::NoNode { why }) if self.is_blocked_by_old_pod(context) => {
                Err(Obstacle::BlockedByOldPod { why })
            }
            // Where the node is leaving, a Pending replacement is what brings a new one.
            Some(Cause::NoNode { why }) if self.node_state == NodeState::Staying => {
                Err(Obstacle::NoRoom { why })
            }
            _ => Ok(landing),
        }
    }

    fn would_feed_karpenter(&self, context: &SurgeContext) -> bool {
        let feeds = |owner: &Controller| {
            context.slots.streaks.feeds_karpenter(&owner.meta.uid, context.now)
        };
        self.owner.is_some_and(feeds)
            && is_drained_by_karpenter(self.cluster.node_of(self.pod).map(|node| node.node))
    }

    /// Whether more room would not help the replacement, but the old pod's exit would.
    pub(crate) fn is_blocked_by_old_pod(&self, context: &SurgeContext) -> bool {
        if self.pod.spec.pod_affinity.is_none() && self.pod.spec.spread.is_empty() {
            return false;
        }
        let roomy =
            Checks { off: [Check::Resources, Check::HostPorts].into(), ..Checks::default() };
        let predictor = Predictor::new(self.cluster, context.scheduler).with_checks(&roomy);
        let home = self.cluster.node_of(self.pod).map(|node| node.id);
        // Its own node proves nothing: a new node beside it could serve as well.
        *predictor.predict_surge(self.pod).estimate() == Landing::Nowhere
            && predictor
                .predict_eviction(self.pod)
                .result
                .feasible
                .iter()
                .any(|node| Some(*node) != home)
    }

    fn stalled_surges(&self, slots: &Slots) -> Vec<Uid> {
        if slots.taken().len() < self.config.surges.max_at_once.get() as usize {
            return Vec::new();
        }
        let is_stalled = |slot: &&Slot| {
            let pods = self.cluster.pods_of(&slot.workload());
            pods.iter().any(|pod| pod.is_active() && pod_start::failure(pod).is_some())
        };
        slots.taken().iter().filter(is_stalled).map(|slot| slot.uid.clone()).collect()
    }

    fn timing_obstacle(&self, deployment: &Controller) -> Option<Obstacle> {
        let workload = self.workload.as_ref()?;
        let pods = self.cluster.pods_of(workload);
        let active = || pods.iter().map(|each| each.pod).filter(|pod| pod.is_active());
        if active().chain([self.pod]).any(has_surge_marker) {
            Some(Obstacle::WorkloadBusy)
        } else {
            let replica_set = self.cluster.controller_of(self.pod);
            let is_scaling_down = active().count() > deployment.replicas as usize
                || replica_set.is_some_and(|set| set.replicas == 0);
            (is_scaling_down || self.cluster.is_rolling_out(workload, Some(deployment)))
                .then_some(Obstacle::RollingOut)
        }
    }

    /// A replacement gives a budget one more healthy pod, and no more.
    fn budget_obstacle(&self) -> Option<Obstacle> {
        let block = BudgetBlock::of(self.cluster, self.pod).filter(|block| match block {
            // With pods to spare and still no disruption allowed, its controller is behind.
            BudgetBlock::Exhausted { healthy, needed, .. }
            | BudgetBlock::NeverOpens { healthy, needed, .. } => healthy != needed,
            BudgetBlock::Unobserved { .. }
            | BudgetBlock::Failed { .. }
            | BudgetBlock::Several { .. } => true,
        });
        block.map(Obstacle::Budget)
    }
}
