//! One cycle: each strategy in turn, each group of its candidates, and each move of a group.

use std::{borrow::Cow, ops::ControlFlow};

use evictwise_model::PodId;
use evictwise_placement::Landing;
use evictwise_rules::{Pause, surge::has_surge_marker};
use evictwise_simulation::Simulation;
use foldhash::HashSet;

use super::{
    approval::Approval,
    availability::ExhaustedWorkloads,
    decision::{Decision, Evaluator},
    enabled_strategy::EnabledStrategy,
    executor::{Answer, Executor, LiveObjects, MoveContext},
    input::Input,
    limits::Evictions,
    report::{Group, Move, NodeLoad, Origin, Plan, PodKey, Skipped, Stay},
    skip_reason::SkipReason,
    start::{self, NoStart},
    state::CycleState,
};
use crate::strategy::SelectedNodes;
use crate::usage::Usage;

/// Breaks with the reason why the cycle ends early.
type Flow<T = ()> = ControlFlow<&'static str, T>;

const STOPPED: &str = "the cycle was stopped";

/// Returns the plan, and the measured load once its moves are made.
pub(super) fn run<'u>(
    simulation: &mut Simulation,
    input: &Input,
    usage: Cow<'u, Usage>,
    executor: &mut dyn Executor,
) -> (Plan, Cow<'u, Usage>) {
    let cluster = simulation.cluster();
    let selected_nodes = SelectedNodes::new(cluster, input.policy.node_selector.as_ref());
    let mut state = CycleState::new(simulation.setup().now, selected_nodes, usage);
    let mut plan = Plan { nodes: NodeLoad::of_all(cluster), ..Plan::default() };
    for pod in cluster.resolve(input.under_way) {
        state.evictions.count(pod);
        state.ignored_pods.insert(pod.id);
    }
    // Moves under way were counted when they began.
    let setup = simulation.setup();
    let earlier_moves = setup.descheduler_memory.hourly_moves.count(setup.now);
    state.evictions.in_last_hour = earlier_moves.saturating_add(input.simulated_moves as u32);

    let mut strategies = Vec::new();
    for (profile, config) in input.policy.enabled_strategies() {
        match EnabledStrategy::new(state.scene(cluster), profile, config, input.plugins) {
            Ok(strategy) => strategies.push(strategy),
            Err(reason) => {
                plan.skipped.push(Skipped { origin: Origin::of(profile, config), reason })
            }
        }
    }

    let mut flow = Flow::Continue(());
    for strategy in &strategies {
        let origin = &strategy.origin;
        if let Flow::Break(reason) = flow {
            plan.skipped.push(Skipped { origin: origin.clone(), reason: reason.to_owned() });
            continue;
        }
        executor.strategy_started(origin);
        state.strategy_evictions = Evictions::default();
        let mut run = StrategyRun {
            simulation,
            input,
            strategy,
            strategies: &strategies,
            state: &mut state,
            exhausted: ExhaustedWorkloads::default(),
            has_stopped_starting: false,
            plan: &mut plan,
        };
        flow = run.move_candidates(executor);
        executor.strategy_finished(origin);
    }

    let moves = plan.groups.iter().flat_map(|group| &group.moves);
    let moved: HashSet<&PodKey> = moves.map(|each| &each.pod).collect();
    plan.stays.retain(|stay| !moved.contains(&stay.pod));
    plan.nodes.iter_mut().for_each(|node| node.update(simulation.cluster()));
    (plan, state.usage)
}

/// One strategy's part of a cycle.
struct StrategyRun<'a, 'simulation, 'usage> {
    simulation: &'a mut Simulation<'simulation>,
    input: &'a Input<'a>,
    strategy: &'a EnabledStrategy<'a>,
    strategies: &'a [EnabledStrategy<'a>],
    state: &'a mut CycleState<'usage>,
    exhausted: ExhaustedWorkloads,
    /// A window has closed, or a pause has begun, while it ran.
    has_stopped_starting: bool,
    plan: &'a mut Plan,
}

impl StrategyRun<'_, '_, '_> {
    fn move_candidates(&mut self, executor: &mut dyn Executor) -> Flow {
        let EnabledStrategy { origin, plugin, .. } = self.strategy;
        if let Err(why) = self.may_start(executor) {
            self.plan.skipped.push(Skipped { origin: origin.clone(), reason: why.to_string() });
            return Flow::Continue(());
        }
        let candidates = match plugin.candidates(self.state.scene(self.simulation.cluster())) {
            Ok(pods) => Vec::from_iter(pods.iter().map(|pod| pod.id)),
            Err(reason) => {
                self.plan.skipped.push(Skipped { origin: origin.clone(), reason });
                return Flow::Continue(());
            }
        };
        // Each member of a group is a candidate too, and would bring the same group up again.
        let mut grouped = HashSet::default();
        for id in candidates {
            if grouped.contains(&id) || self.has_stopped_starting {
                continue;
            }
            let cluster = self.simulation.cluster();
            let Some(pod) = cluster.pod(id).filter(|_| self.is_candidate(id)) else { continue };
            let (purpose, pods) = plugin
                .group(self.state.scene(cluster), pod)
                .map_or((None, vec![id]), |group| (Some(group.purpose), group.pods));
            grouped.extend(pods.iter().copied().filter(|member| *member != id));
            let mut moves = Vec::new();
            let flow = self.move_group(&pods, &mut moves, executor);
            if !moves.is_empty() {
                self.plan.groups.push(Group { purpose, given_up: pods.len() - moves.len(), moves });
            }
            flow?;
        }
        Flow::Continue(())
    }

    /// Whether a new group may start now. One that has started goes on regardless.
    fn may_start(&self, executor: &mut dyn Executor) -> Result<(), NoStart> {
        let (cluster, setup) = (self.simulation.cluster(), self.simulation.setup());
        let pause = Pause::find(
            cluster,
            &setup.descheduler_namespaces,
            &setup.descheduler_memory,
            setup.now,
        );
        let pause = pause.or_else(|| executor.new_pause());
        start::may_start(
            self.input.policy,
            self.strategy.profile,
            pause,
            executor.now().unwrap_or(setup.now),
        )
    }

    fn is_candidate(&self, id: PodId) -> bool {
        let pod = self.simulation.cluster().pod(id);
        pod.is_some_and(|pod| !has_surge_marker(&pod)) && !self.state.ignored_pods.contains(&id)
    }

    /// Checks all that is left of the group before each move, and stops once that cannot be made.
    fn move_group(
        &mut self,
        pods: &[PodId],
        moves: &mut Vec<Move>,
        executor: &mut dyn Executor,
    ) -> Flow {
        for rest in (0..pods.len()).map(|done| &pods[done..]) {
            let Some(mut next) = self.check_group(rest)? else { break };
            let Some(live) = executor.prepare(&next.planned) else { return Flow::Break(STOPPED) };
            if self.update_model(live) {
                let Some(again) = self.check_group(rest)? else { break };
                next = again;
            }
            if rest.len() == pods.len()
                && let Err(why) = self.may_start(executor)
            {
                self.has_stopped_starting = true;
                return self.stay(next.pod, next.planned.reason, SkipReason::NoStart(why.into()));
            }
            if !self.execute(next, moves, executor)? {
                break;
            }
        }
        Flow::Continue(())
    }

    /// The first pod's move, if all of the pods can move in this order.
    fn check_group(&mut self, pods: &[PodId]) -> Flow<Option<Approval>> {
        let Some((first, later)) = pods.split_first() else { return Flow::Continue(None) };
        let first = self.decide(*first)?;
        let Some(approval) = first.as_ref().filter(|_| !later.is_empty()) else {
            return Flow::Continue(first);
        };
        let (checkpoint, before) = (self.simulation.checkpoint(), self.state.clone());
        let are_all_possible = self.try_moves(approval, later);
        self.simulation.roll_back(&checkpoint);
        let revision = self.state.revision + 1;
        *self.state = before;
        (self.state.revision, self.exhausted) = (revision, ExhaustedWorkloads::default());
        // A limit that stops this group may still leave room for a smaller one.
        Flow::Continue(first.filter(|_| are_all_possible))
    }

    fn try_moves(&mut self, first: &Approval, later: &[PodId]) -> bool {
        self.count(first);
        self.simulate(first);
        later.iter().all(|pod| {
            let approval = self.decide(*pod).continue_value().flatten();
            approval.is_some_and(|approval| {
                self.count(&approval);
                self.simulate(&approval);
                true
            })
        })
    }

    /// None if the pod need not or may not move. In the second case, the plan gets the reason.
    fn decide(&mut self, id: PodId) -> Flow<Option<Approval>> {
        if !self.is_candidate(id) {
            return Flow::Continue(None);
        }
        let mut evaluator = Evaluator {
            input: self.input,
            strategy: self.strategy,
            strategies: self.strategies,
            state: self.state,
            exhausted: &mut self.exhausted,
            warnings: &mut self.plan.warnings,
        };
        match evaluator.decide(self.simulation, id) {
            Decision::WellPlaced => Flow::Continue(None),
            Decision::Move(approval) => Flow::Continue(Some(*approval)),
            Decision::Stay { reason, why } => self.stay(id, reason, why).map_continue(|()| None),
        }
    }

    /// Whether the live objects differ from the model.
    fn update_model(&mut self, live: LiveObjects) -> bool {
        let mut has_changed = false;
        for (name, node) in live.nodes {
            let Some(known) = self.simulation.cluster().node_named(&name) else { continue };
            match node {
                Some(node) if node == *known.node => continue,
                Some(node) => self.simulation.put_node(node),
                // What has become of its pods is not known, only that it takes no more.
                None => self.simulation.cordon(known.id),
            }
            has_changed = true;
        }
        if let Some(pod) = live.pod
            && let Some(known) =
                self.simulation.cluster().pod_named(&pod.meta.namespace, &pod.meta.name)
            && known.meta.uid == pod.meta.uid
            && *known.pod != pod
        {
            self.simulation.update_pod(pod);
            has_changed = true;
        }
        if has_changed {
            self.state.revision += 1;
            self.exhausted = ExhaustedWorkloads::default();
        }
        has_changed
    }

    /// Continues with whether the pod has gone or is going.
    fn execute(
        &mut self,
        approval: Approval,
        moves: &mut Vec<Move>,
        executor: &mut dyn Executor,
    ) -> Flow<bool> {
        let cluster = self.simulation.cluster();
        let Some(pod) = cluster.pod(approval.pod) else { return Flow::Continue(false) };
        let context = MoveContext { cluster, pod: pod.pod, prediction: approval.prediction() };
        let answer = executor.evict(&approval.planned, context);
        let why = match answer {
            Answer::Stop => return Flow::Break(STOPPED),
            Answer::Refused(message) => SkipReason::Refused(message),
            Answer::NotSurged(message) => SkipReason::NotSurged(message),
            Answer::Gone => {
                self.simulate(&approval);
                return Flow::Continue(true);
            }
            Answer::Evicted | Answer::Surging | Answer::UnderWay | Answer::Unclear => {
                self.count(&approval);
                self.simulate(&approval);
                let made = Move { is_surge: answer == Answer::Surging, ..approval.planned };
                moves.extend((answer != Answer::Unclear).then_some(made));
                return Flow::Continue(true);
            }
        };
        self.stay(approval.pod, approval.planned.reason, why).map_continue(|()| false)
    }

    fn stay(&mut self, id: PodId, reason: String, why: SkipReason) -> Flow {
        let cluster = self.simulation.cluster();
        let end = if let SkipReason::Limit(limit) = why { limit.end_of_cycle() } else { None };
        self.plan.stays.extend(cluster.pod(id).map(|pod| Stay {
            pod: PodKey::of(&pod),
            workload: cluster.workload_of(&pod),
            node: pod.node_name.clone().unwrap_or_default(),
            origin: self.strategy.origin.clone(),
            reason,
            why,
        }));
        end.map_or(Flow::Continue(()), Flow::Break)
    }

    /// Charges the move to the limits.
    fn count(&mut self, approval: &Approval) {
        let Some(pod) = self.simulation.cluster().pod(approval.pod) else { return };
        self.state.evictions.count(pod);
        self.state.strategy_evictions.count(pod);
        self.state.moved_workloads.extend(approval.planned.workload.clone());
    }

    fn simulate(&mut self, approval: &Approval) {
        let (simulation, state, planned) =
            (&mut *self.simulation, &mut *self.state, &approval.planned);
        let Some(old) = simulation.cluster().pod(approval.pod).map(|pod| pod.pod.clone()) else {
            return;
        };
        state.revision += 1;
        let Some((review, targets)) = &approval.replacement else {
            return simulation.remove_pod(approval.pod);
        };
        let replacement = simulation.apply(review, targets.likeliest);
        // A restart is meant to cure the pod, and a forced move may well leave it Pending.
        if let Some(id) = replacement.filter(|_| planned.is_restart || planned.is_forced) {
            simulation.set_turns_ready(id, !planned.is_forced);
        }
        let cluster = simulation.cluster();
        let new = replacement.and_then(|id| cluster.pod(simulation.replacement(id)?.pod));
        if state.usage.metrics_server.is_some()
            && let Some(measured) = &mut state.usage.to_mut().metrics_server
        {
            measured.follow(&old, new.map(|new| new.pod));
        }
        let (Some(new), Some(prediction)) = (new, &review.prediction) else { return };
        state.ignored_pods.insert(new.id);
        if !planned.is_forced && !matches!(prediction.estimate(), Landing::Sampled(_)) {
            state.recent_moves.push(cluster, old, new.id, prediction, targets, planned.is_restart);
        }
    }
}
