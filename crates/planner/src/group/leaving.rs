//! The one test of whether a pod may leave its node now, wherever it goes.
//!
//! It costs no prediction, so a search can ask it of every pod.

use evictwise_model::{Kind, Labels, Pod, PodRef, Workload};
use evictwise_placement::{StartBlocker, volume_doubt};
use evictwise_rules::{BudgetBlock, Case, NodeState, surge::has_surge_marker};
use evictwise_simulation::Simulation;
use foldhash::{HashMap, HashSet};

use super::{
    availability::{self, PodCounts, is_available, spare_pods},
    landing::replacement_of,
    limits::{Evictions, Limit},
    state::CycleState,
};
use crate::plan::{Input, SkipReason};
use crate::policy::EvictionLimits;
use crate::strategy::{EnabledStrategy, Goal};

/// Its operator answers a request for its eviction with a live migration.
pub const REQUEST_EVICT_ONLY: &str = "descheduler.alpha.kubernetes.io/request-evict-only";

/// The kind of move that the pod would leave in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Errand {
    /// A move by itself, to be made now.
    Single,
    /// A move of a group that has yet to be formed.
    Search,
    /// A move of a group, to be made in its turn.
    Trial,
    /// A move of a stored group, to be made now.
    Stored,
}

/// How a pod leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// It has finished, and gets no replacement.
    Removal,
    Eviction,
    /// Its workload cannot spare it, so the guard starts the replacement first.
    Surge,
    Migration,
}

#[derive(Clone, Copy)]
pub(crate) struct LeaveCheck<'a> {
    pub simulation: &'a Simulation<'a>,
    pub input: &'a Input<'a>,
    pub strategy: &'a EnabledStrategy<'a>,
    pub state: &'a CycleState<'a>,
}

/// What is known of whole workloads, so that their pods are counted once.
#[derive(Default)]
pub(crate) struct Answers {
    /// No further move can change these.
    refusals: HashMap<Replicas, SkipReason>,
    consents: HashSet<Replicas>,
    /// Those that have had a pod with a better node to go to.
    pub with_better_node: HashSet<Workload>,
}

/// All that decides whether a workload can spare one of its pods.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Replicas {
    workload: Workload,
    annotations: Labels,
    min_replicas: u32,
    min_ready_percent: u8,
    is_doomed: bool,
    is_optional: bool,
}

impl Answers {
    /// After a move, a workload may have no more pods to spare.
    pub fn forget_consents(&mut self) {
        self.consents = HashSet::default();
    }
}

pub(super) fn is_leaving(pod: &Pod) -> bool {
    pod.meta.terminating || has_surge_marker(pod)
}

impl LeaveCheck<'_> {
    /// Lasting reasons are checked before temporary ones, so that those are reported.
    pub fn may_leave(
        &self,
        pod: PodRef,
        errand: Errand,
        goal: Goal,
        answers: &mut Answers,
    ) -> Result<Way, SkipReason> {
        let cluster = self.simulation.cluster();
        let now = self.simulation.setup().now;
        if !self.strategy.covers(&pod) {
            return Err(SkipReason::NotCovered);
        } else if let Some(protection) = self.strategy.protections.protected_by(cluster, &pod, now)
        {
            return Err(SkipReason::Protected(protection));
        } else if is_leaving(&pod) || self.state.ignored_pods.contains(&pod.id) {
            return Err(SkipReason::Leaving);
        }
        if matches!(errand, Errand::Single | Errand::Search)
            && self.state.groups.reserved.has_pod(cluster, pod)
        {
            return Err(SkipReason::InGroup);
        }
        if matches!(errand, Errand::Single | Errand::Stored)
            && let Some(limit) = self.exceeded_limit(pod)
        {
            return Err(SkipReason::Limit(limit));
        }
        if pod.is_finished() {
            return Ok(Way::Removal);
        }
        let is_restart = goal == Goal::Restart;
        if !is_restart && let Some(back_off) = self.simulation.back_off(&pod) {
            return Err(SkipReason::BackOff(back_off));
        }
        if errand != Errand::Single {
            self.can_run_elsewhere(pod)?;
        }
        // A migration takes nothing down. The operator's budget is closed only to stop evictions.
        if self.input.evicts_in_background && pod.meta.annotations.contains(REQUEST_EVICT_ONLY) {
            return Ok(Way::Migration);
        }
        let is_optional = errand != Errand::Single || goal == Goal::ImprovePlacement;
        // Only a Job is known to make up for a pod that was to run once.
        let is_of_job = pod.meta.controller().is_some_and(|it| it.builtin() == Some(Kind::Job));
        if is_optional && pod.spec.runs_once && !is_of_job {
            return Err(SkipReason::RunsOnce);
        }

        let case = self.case(pod.pod);
        let way = match availability::needs_surge(self.simulation, &case) {
            // Only a request shows whether a guard would surge it, which is too late for a group.
            true if !self.simulation.guard_for(&pod).is_certain() && errand != Errand::Single => {
                return Err(SkipReason::NotSurged(None));
            }
            true => Way::Surge,
            false => Way::Eviction,
        };
        // A surge takes nothing from the budget. Replicas can be under different budgets.
        if way == Way::Eviction
            && let Some(block) = BudgetBlock::of(cluster, &pod)
        {
            return Err(SkipReason::DisruptionBudget(block));
        }
        // A pod that is not Ready counts against no floor, though it may be Ready in a moment.
        if is_optional && !is_available(cluster, &pod, now) {
            return Err(SkipReason::Unavailable);
        }
        self.can_be_spared(&case, way, is_optional, answers)?;
        // A pod that is down already has nothing to lose, and a restart may be its only cure.
        if way == Way::Eviction
            && (pod.is_ready() || !is_restart)
            && let Some(blocker) = StartBlocker::awaiting_lower_ordinal(cluster, &pod)
        {
            return Err(SkipReason::StartBlocked(blocker));
        }
        Ok(way)
    }

    /// The pod under the guard's rules and the policy's floor.
    pub fn case<'s>(&'s self, pod: &'s Pod) -> Case<'s> {
        let guard = &self.simulation.setup().guard;
        availability::case(self.simulation.cluster(), guard, pod, self.strategy.availability())
    }

    /// Whether the workload stays above its floor and within maxUnavailable without the pod. That
    /// holds for every kind of workload, and whatever mode the guard is in.
    pub fn check_floor(&self, case: &Case) -> Result<(), SkipReason> {
        let Some(workload) = case.workload.as_ref().filter(|_| case.pod.is_ready()) else {
            return Ok(());
        };
        let setup = self.simulation.setup();
        if let Some(cause) = case.min_replicas(&[]) {
            let refusal = Box::new(case.refusal(cause, None));
            let has_guard = self.simulation.guard_for(case.pod).is_simulated();
            return Err(match has_guard && spare_pods(case) == Some(0) {
                true => SkipReason::GuardWouldNotSurge(refusal),
                false => SkipReason::Rule(refusal),
            });
        }
        let mut counts = PodCounts::of(case.cluster, workload, setup.now);
        counts.add_fellow_instances(case);
        let down = counts.unavailable();
        let limit = self.strategy.availability().max_unavailable.of(counts.size);
        if down >= limit {
            Err(SkipReason::MaxUnavailable { down, limit })
        } else if !counts.too_young.is_empty() && case.min_replicas(&counts.too_young).is_some() {
            Err(SkipReason::Unavailable)
        } else {
            Ok(())
        }
    }

    fn exceeded_limit(&self, pod: PodRef) -> Option<Limit> {
        let per_node = self.strategy.plugin.node_limit();
        let own = EvictionLimits { per_node, ..EvictionLimits::default() };
        let by_strategy = self.state.evictions_by_strategy.get(&self.strategy.origin);
        (self.state.evictions.exceeded(self.input.policy.limits, pod))
            .or_else(|| by_strategy.unwrap_or(&Evictions::default()).exceeded(own, pod))
    }

    /// For a single move these are part of the landing's test, where `fitChecks` can lift them.
    fn can_run_elsewhere(&self, pod: PodRef) -> Result<(), SkipReason> {
        let cluster = self.simulation.cluster();
        if let Some(doubt) = volume_doubt(cluster, &pod) {
            return Err(SkipReason::UnseenVolume(doubt));
        }
        if let Some(blocker) = pod.node.and_then(|it| StartBlocker::away_from(cluster, &pod, it)) {
            return Err(SkipReason::StartBlocked(blocker));
        }
        replacement_of(cluster, &pod)?.map(drop).ok_or(SkipReason::NotReplaced)
    }

    fn can_be_spared(
        &self,
        case: &Case,
        way: Way,
        is_optional: bool,
        answers: &mut Answers,
    ) -> Result<(), SkipReason> {
        let Some(workload) = case.workload.clone().filter(|_| case.pod.is_ready()) else {
            return Ok(());
        };
        let replicas = Replicas {
            workload,
            annotations: case.pod.meta.annotations.clone(),
            min_replicas: case.settings.min_replicas,
            min_ready_percent: case.settings.min_ready_percent.get(),
            is_doomed: case.node_state == NodeState::Doomed,
            is_optional,
        };
        if answers.consents.contains(&replicas) {
            return Ok(());
        } else if let Some(why) = answers.refusals.get(&replicas) {
            let mut why = why.clone();
            if let SkipReason::Rule(refusal) | SkipReason::GuardWouldNotSurge(refusal) = &mut why {
                refusal.pod = case.pod.meta.name.clone();
            }
            return Err(why);
        }
        let answer = self.count_replicas(case, way, &replicas);
        if let Err(why) = &answer {
            answers.refusals.insert(replicas, why.clone());
        } else {
            answers.consents.insert(replicas);
        }
        answer
    }

    fn count_replicas(&self, case: &Case, way: Way, replicas: &Replicas) -> Result<(), SkipReason> {
        if way == Way::Eviction {
            self.check_floor(case)?;
        }
        if let Some(refusal) = self.simulation.refusal_anywhere(case.pod) {
            return Err(SkipReason::Rule(Box::new(refusal)));
        }
        let workload = &replicas.workload;
        let is_troubled = || {
            let counts = PodCounts::of(case.cluster, workload, self.simulation.setup().now);
            counts.unavailable() > self.state.moves_in_flight(workload)
        };
        if replicas.is_optional && is_troubled() { Err(SkipReason::Unavailable) } else { Ok(()) }
    }
}
