//! One cycle: each strategy in turn.

use std::borrow::Cow;

use evictwise_simulation::Simulation;
use foldhash::HashSet;

use super::{Executor, Input, NodeLoad, Origin, Plan, PodKey, Skipped};
use crate::execute::{self, Flow, marks};
use crate::group::{leaving::Answers, run::StrategyRun, state::CycleState};
use crate::strategy::{EnabledStrategy, Scene};
use crate::usage::Usage;

/// Returns the plan, and the measured load once its moves are made.
pub(super) fn run<'u>(
    simulation: &mut Simulation,
    input: &Input,
    usage: Cow<'u, Usage>,
    executor: &mut dyn Executor,
) -> (Plan, Cow<'u, Usage>) {
    let mut plan = Plan::default();
    marks::make_due_changes(simulation, &mut plan, executor);
    let mut state = begin(simulation, input, usage);
    marks::store_changed(simulation, &mut state.groups, &mut plan, executor);
    let cluster = simulation.cluster();
    plan.nodes = NodeLoad::of_all(cluster);

    let selector = input.policy.node_selector.as_ref();
    let mut strategies = Vec::new();
    for (profile, config) in input.policy.enabled_strategies() {
        let origin = Origin::of(profile, config);
        let being_filled = input.handover.single_moves.destinations_of(&origin);
        let scene = Scene { being_filled, ..state.scene(cluster) };
        match EnabledStrategy::new(scene, profile, config, selector, input.plugins) {
            Ok(strategy) => strategies.push(strategy),
            Err(reason) => plan.skipped.push(Skipped { origin, reason }),
        }
    }

    let mut flow = Flow::Continue(());
    for strategy in &strategies {
        let origin = &strategy.origin;
        if let Flow::Break(reason) = flow {
            plan.skipped.push(Skipped { origin: origin.clone(), reason: reason.to_owned() });
        } else if input.handover.is_turn_of(origin) {
            executor.strategy_started(origin);
            let mut run = StrategyRun {
                simulation,
                input,
                strategy,
                strategies: &strategies,
                state: &mut state,
                answers: Answers::default(),
                plan: &mut plan,
            };
            flow = execute::run(&mut run, executor);
            executor.strategy_finished(origin);
        }
        // A group that no strategy of this policy owns is left to its deadline.
        if input.policy.limits.allow_any() {
            state.groups.renew(origin);
        }
        if !state.groups.running_of(origin).is_empty() {
            plan.has_group_under_way = true;
            state.leave_to_follow_up(origin, None);
        }
    }
    marks::store_changed(simulation, &mut state.groups, &mut plan, executor);
    marks::make_due_nominations(simulation, executor);

    let moves = plan.groups.iter().flat_map(|group| &group.moves);
    let moved: HashSet<&PodKey> = moves.map(|each| &each.pod).collect();
    plan.stays.retain(|stay| !moved.contains(&stay.pod));
    plan.update_loads(simulation.cluster());
    plan.lacks_slots = state.lacks_slots;
    plan.handover = state.hand_over();
    (plan, state.usage)
}

/// Counts in what earlier cycles have begun.
fn begin<'u>(simulation: &mut Simulation, input: &Input, usage: Cow<'u, Usage>) -> CycleState<'u> {
    let setup = simulation.setup();
    let mut state = CycleState::new(simulation.cluster(), setup, input, usage);
    let mut placeholders = input.handover.single_moves.placeholders(simulation.cluster());
    placeholders.extend(setup.intents.replacement_placeholders(simulation.cluster(), setup.now));
    for pod in placeholders {
        state.ignored_pods.insert(simulation.update_pod(pod));
    }
    for pod in simulation.cluster().resolve(input.surging_or_migrating) {
        if !input.handover.evictions.includes(pod) {
            state.evictions.record(pod);
        }
        state.sources.extend(pod.node);
        state.ignored_pods.insert(pod.id);
    }
    // Moves under way were counted when they began.
    let earlier_moves = setup.descheduler_memory.hourly_moves.count(setup.now);
    state.evictions.in_last_hour = earlier_moves.saturating_add(input.earlier_preview_moves as u32);
    state
}
