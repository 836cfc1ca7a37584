//! One cycle: each strategy in turn.

use std::borrow::Cow;

use evictwise_model::{NodeId, PodRef};
use evictwise_rules::marks::due_removals;
use evictwise_simulation::Simulation;
use foldhash::{HashMap, HashSet};

use super::{
    availability::ExhaustedWorkloads,
    consolidate,
    enabled_strategy::EnabledStrategy,
    executor::Executor,
    input::Input,
    limits::Evictions,
    make_room,
    mobility::{MobilityCheck, goes_with_node},
    report::{Group, NodeLoad, Origin, Plan, PodKey, Skipped},
    skip_reason::SkipReason,
    state::CycleState,
    strategy_run::{Flow, STOPPED, StrategyRun},
};
use crate::policy::StrategyArgs;
use crate::strategy::SelectedNodes;
use crate::usage::Usage;

/// Returns the plan, and the measured load once its moves are made.
pub(super) fn run<'u>(
    simulation: &mut Simulation,
    input: &Input,
    usage: Cow<'u, Usage>,
    executor: &mut dyn Executor,
) -> (Plan, Cow<'u, Usage>) {
    let setup = simulation.setup();
    for change in due_removals(simulation.cluster(), &setup.scheduler, setup.now) {
        if executor.change_mark(&change) {
            simulation.change_mark(&change);
        }
    }
    let placeholders = setup.intents.replacement_placeholders(simulation.cluster(), setup.now);
    let placeholders =
        Vec::from_iter(placeholders.into_iter().map(|pod| simulation.update_pod(pod)));
    let cluster = simulation.cluster();
    let selector = input.policy.node_selector.as_ref();
    let selected_nodes = SelectedNodes::new(cluster, selector);
    let mut state = CycleState::new(simulation.setup().now, selected_nodes, usage);
    let mut plan = Plan { nodes: NodeLoad::of_all(cluster), ..Plan::default() };
    state.ignored_pods.extend(placeholders);
    for pod in cluster.resolve(input.surging_or_migrating) {
        state.evictions.record(pod);
        state.ignored_pods.insert(pod.id);
    }
    // Moves under way were counted when they began.
    let earlier_moves = setup.descheduler_memory.hourly_moves.count(setup.now);
    state.evictions.in_last_hour = earlier_moves.saturating_add(input.earlier_preview_moves as u32);

    let mut strategies = Vec::new();
    for (profile, config) in input.policy.enabled_strategies() {
        match EnabledStrategy::new(state.scene(cluster), profile, config, selector, input.plugins) {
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
            plan: &mut plan,
        };
        flow = match strategy.args {
            StrategyArgs::Consolidate(args) => consolidate::run(&mut run, args, executor),
            StrategyArgs::MakeRoom(args) => make_room::run(&mut run, args, executor),
            _ if !run.may_start_or_skip(executor) => Flow::Continue(()),
            StrategyArgs::HighNodeUtilization(_) => empty_underused_nodes(&mut run, executor),
            _ => move_candidates(&mut run, &HashMap::default(), executor),
        };
        executor.strategy_finished(origin);
    }

    let moves = plan.groups.iter().flat_map(|group| &group.moves);
    let moved: HashSet<&PodKey> = moves.map(|each| &each.pod).collect();
    plan.stays.retain(|stay| !moved.contains(&stay.pod));
    plan.nodes.iter_mut().for_each(|node| node.update(simulation.cluster()));
    (plan, state.usage)
}

/// Moves the strategy's candidates one by one, except from the nodes that `pinned` has a reason for.
fn move_candidates(
    run: &mut StrategyRun,
    pinned: &HashMap<NodeId, SkipReason>,
    executor: &mut dyn Executor,
) -> Flow {
    let candidates = match run.strategy.plugin.candidates(run.scene()) {
        Ok(pods) => Vec::from_iter(pods.iter().map(|pod| (pod.id, pod.node))),
        Err(reason) => {
            run.skip(reason);
            return Flow::Continue(());
        }
    };
    for (id, node) in candidates {
        let Some(mut approval) = run.decide(id)? else { continue };
        if let Some(why) = node.and_then(|node| pinned.get(&node)) {
            run.stay(id, approval.planned.reason, why.clone())?;
            continue;
        }
        let Some(live) = executor.prepare(&approval.planned) else { return Flow::Break(STOPPED) };
        if run.update_model(live) {
            let Some(again) = run.decide(id)? else { continue };
            approval = again;
        }
        if let Err(why) = run.may_start(executor) {
            return run.stay(id, approval.planned.reason, SkipReason::NoStart(why.into()));
        }
        let mut moves = Vec::new();
        let flow = run.execute(approval, &mut moves, executor);
        if !moves.is_empty() {
            run.plan.groups.push(Group { purpose: None, moves, remaining: 0 });
        }
        flow?;
    }
    Flow::Continue(())
}

/// HighNodeUtilization gains nothing on a node that one of its pods cannot leave.
fn empty_underused_nodes(run: &mut StrategyRun, executor: &mut dyn Executor) -> Flow {
    let (scene, plugin, mut check) = (run.scene(), &run.strategy.plugin, MobilityCheck::new(run));
    let mut pinned = HashMap::default();
    let is_wanted = |pod: PodRef| !goes_with_node(&pod) && plugin.propose(scene, pod).is_some();
    for pod in scene.victims(is_wanted) {
        if let (Some(node), Err(why)) = (pod.node, check.has_other_node(pod)) {
            let (pod, why) = (pod.meta.to_string().into(), why.to_string());
            pinned.entry(node).or_insert(SkipReason::NodeNotEmptied { pod, why });
        }
    }
    let (groups, stays, skipped) =
        (run.plan.groups.len(), run.plan.stays.len(), run.plan.skipped.len());
    move_candidates(run, &pinned, executor)?;

    const INSTEAD: &str = "the Consolidate strategy frees nodes under any scheduler";
    let is_spread_again = |why: &SkipReason| {
        matches!(
            why,
            SkipReason::SameNode { .. }
                | SkipReason::NotBetter { .. }
                | SkipReason::Unlikely { .. }
        )
    };
    let plan = &mut *run.plan;
    if let Some(skipped) = plan.skipped.get_mut(skipped) {
        skipped.reason = format!("{}; {INSTEAD}", skipped.reason);
    } else if plan.groups.len() == groups && plan.stays.len() > stays {
        let why = match plan.stays[stays..].iter().any(|stay| is_spread_again(&stay.why)) {
            true => "the scheduler would spread the pods out again",
            false => "no underused node can be emptied into the others",
        };
        run.skip(format!("{why}; {INSTEAD}"));
    }
    Flow::Continue(())
}
