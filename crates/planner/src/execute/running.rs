//! Carries stored groups on from where they stand.
//!
//! A group moves a pod only while all the rest of it still passes a trial, so no pod moves for a
//! purpose that is out of reach. Groups that need nothing of each other run side by side.

use std::time::Duration;

use evictwise_model::{Cluster, Name, NodeId, PodId};
use evictwise_rules::groups::{Purpose, StoredGroup, StoredMove};
use evictwise_rules::nominations::Nomination;
use foldhash::HashSet;

use super::{
    Flow,
    executor::Executor,
    marks,
    moves::{self, Assignment, InGroup, Outcome},
    start::{self, NoStart},
};
use crate::group::{
    leaving::Errand,
    run::StrategyRun,
    trial::{self, Failure, Trial},
};
use crate::plan::{Group, SkipReason};
use crate::strategy::PlannedMove;

/// How long a strategy's next search waits for one of its moves that is in flight.
const AWAITS_REPLACEMENT_FOR: Duration = Duration::from_mins(2);

/// How a group stands after its turn in a cycle.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Moved,
    /// It waits for a limit, or for moves in flight to make way for more.
    Held,
    /// It waits for room that other groups make.
    Queued,
    /// It cannot go on, and its deadline is not put off.
    Blocked,
    Ended,
}

/// What is the same for all groups of one strategy in a cycle, or follows from the earlier ones.
struct Surroundings {
    no_start: Option<NoStart>,
    /// The node that keeps the strategy's pool from being calm.
    drained: Option<Name>,
    /// The old pods of moves that are made, which will soon have gone.
    leaving: Vec<PodId>,
    has_moves_in_flight: bool,
    /// The nodes that earlier groups have yet to take a pod off.
    earlier_sources: HashSet<Name>,
}

/// Gives each of these groups its turn. `Continue` says whether the strategy's groups make
/// progress.
pub(super) fn carry_on(
    run: &mut StrategyRun,
    own: &[NodeId],
    executor: &mut dyn Executor,
) -> Flow<bool> {
    let now = run.simulation.setup().now;
    let mut is_busy = run.state.groups.awaits(&run.strategy.origin, AWAITS_REPLACEMENT_FOR, now);
    if own.is_empty() {
        return Flow::Continue(is_busy);
    }
    let mut around = Surroundings {
        no_start: start::may_start(run, executor).err(),
        drained: run.drained_node(),
        leaving: run.state.groups.leaving_pods(run.simulation.cluster()),
        has_moves_in_flight: run.state.groups.moves_in_flight(now).next().is_some(),
        earlier_sources: HashSet::default(),
    };
    let own = HashSet::from_iter(own.iter().copied());
    for node in run.state.groups.in_order() {
        if own.contains(&node) && run.state.groups.on(node).is_some_and(StoredGroup::is_running) {
            let standing = take_turn(run, node, &around, executor)?;
            match standing {
                Standing::Moved => around.has_moves_in_flight = true,
                Standing::Held | Standing::Queued => {}
                Standing::Blocked => run.state.groups.note_blocked(node),
                Standing::Ended => marks::store(run, node, executor),
            }
            is_busy |= matches!(standing, Standing::Moved | Standing::Held);
        }
        if let Some(group) = run.state.groups.on(node).filter(|group| group.is_running()) {
            around.earlier_sources.extend(unmade(group).map(|each| each.from.clone()));
        }
    }
    run.state.groups.reserve(run.simulation.cluster());
    Flow::Continue(is_busy)
}

fn unmade(group: &StoredGroup) -> impl Iterator<Item = &StoredMove> {
    group.moves.iter().filter(|each| each.made.is_none())
}

fn take_turn(
    run: &mut StrategyRun,
    node: NodeId,
    around: &Surroundings,
    executor: &mut dyn Executor,
) -> Flow<Standing> {
    let now = run.simulation.setup().now;
    let Some(group) = run.state.groups.on(node) else { return Flow::Continue(Standing::Ended) };
    if unmade(group).next().is_none() {
        return Flow::Continue(await_purpose(run, node, around));
    }
    let cancelled = match (&around.drained, &around.no_start) {
        (Some(drained), _) if group.purpose == Purpose::FreeNode => {
            Some(format!("node {drained} is being drained"))
        }
        (_, Some(NoStart::Paused(_))) => return Flow::Continue(Standing::Blocked),
        (_, Some(closed)) if !group.has_begun() => Some(closed.to_string()),
        _ => None,
    };
    if let Some(why) = cancelled {
        run.state.groups.edit(node, |group| group.cancel(why, now));
        return Flow::Continue(Standing::Ended);
    }
    let is_queued = unmade(group).any(|it| it.steered && around.earlier_sources.contains(&it.to));
    if !run.state.has_slot() {
        return Flow::Continue(Standing::Held);
    } else if is_queued {
        return Flow::Continue(Standing::Queued);
    }
    if let Some(standing) = wait_for_pods(run, node)? {
        return Flow::Continue(standing);
    }
    match try_rest(run, node, around) {
        Ok(rest) => {
            run.state.groups.edit(node, |group| {
                group.moves.retain(|each| each.made.is_some());
                group.moves.extend(rest);
            });
            if let Some(why) = find_denial(run, node, executor) {
                run.state.groups.edit(node, |group| group.give_up(why, now));
                return Flow::Continue(Standing::Ended);
            }
            make_moves(run, node, around, executor)
        }
        Err(failure) => after_failed_trial(run, node, around, failure),
    }
}

/// No simulation foresees what another webhook says, so a group asks about all its pods before it
/// moves the first.
fn find_denial(run: &StrategyRun, node: NodeId, executor: &mut dyn Executor) -> Option<String> {
    let cluster = run.simulation.cluster();
    let group = run.state.groups.on(node).filter(|it| !it.has_begun() && it.moves.len() > 1)?;
    let mut pods = group.moves.iter().filter_map(|each| each.waiting_pod(cluster));
    pods.find_map(|pod| {
        let why = SkipReason::Refused(executor.foreign_denial(cluster, pod.pod)?);
        Some(format!("{} has no way forward: {why}", pod.meta))
    })
}

/// For a group whose moves are all made.
fn await_purpose(run: &mut StrategyRun, node: NodeId, around: &Surroundings) -> Standing {
    let now = run.simulation.setup().now;
    if try_rest(run, node, around).is_ok() {
        return Standing::Blocked;
    }
    run.state.groups.edit(node, |group| group.give_up("another pod has taken the room", now));
    Standing::Ended
}

/// None if some pod of the group may leave now. That costs no prediction, unlike a trial.
fn wait_for_pods(run: &mut StrategyRun, node: NodeId) -> Flow<Option<Standing>> {
    let mut obstacles = Vec::new();
    for each in planned_moves(run, node) {
        match run.may_leave(each.pod, Errand::Stored) {
            Err(why) if why.is_temporary() => obstacles.push((each.pod, why)),
            // The trial finds a lasting obstacle again, and ends the group.
            _ => return Flow::Continue(None),
        }
    }
    let is_limited = obstacles.iter().any(|(_, why)| matches!(why, SkipReason::Limit(_)));
    for (pod, why) in obstacles {
        moves::stay(run, pod, reason_for(run, node, pod), why)?;
    }
    Flow::Continue(Some(if is_limited { Standing::Held } else { Standing::Blocked }))
}

fn planned_moves(run: &StrategyRun, node: NodeId) -> Vec<PlannedMove> {
    let cluster = run.simulation.cluster();
    let rest = run.state.groups.on(node).into_iter().flat_map(unmade);
    rest.filter_map(|each| planned_move(cluster, each)).collect()
}

fn planned_move(cluster: &Cluster, each: &StoredMove) -> Option<PlannedMove> {
    let to = cluster.node_named(&each.to).filter(|_| each.steered).map(|node| node.id);
    Some(PlannedMove { pod: each.waiting_pod(cluster)?.id, to })
}

/// The moves that are left, in an order and with nodes that work. The simulation is as it was.
fn try_rest(
    run: &mut StrategyRun,
    node: NodeId,
    around: &Surroundings,
) -> Result<Vec<StoredMove>, Failure> {
    let pending = match run.state.groups.on(node).map(|group| &group.purpose) {
        Some(Purpose::StartPod(pod)) => pod.find_pending(run.simulation.cluster()),
        _ => None,
    };
    let trial = Trial {
        moves: &planned_moves(run, node),
        start: pending.map(|pod| (pod.id, node)),
        // Another node may be one whose room an earlier group counts on.
        may_choose_other_nodes: around.earlier_sources.is_empty(),
    };
    if trial.moves.is_empty() && trial.start.is_none() {
        return Ok(Vec::new());
    }
    let checkpoint = run.simulation.checkpoint();
    for pod in &around.leaving {
        run.simulation.remove_pod(*pod);
    }
    run.state.revision += 1;
    let result = trial::run(run, trial);
    run.simulation.roll_back(&checkpoint);
    run.state.revision += 1;
    result
}

fn after_failed_trial(
    run: &mut StrategyRun,
    node: NodeId,
    around: &Surroundings,
    Failure { pod, why, .. }: Failure,
) -> Flow<Standing> {
    let now = run.simulation.setup().now;
    if why.is_about_landing() && !around.earlier_sources.is_empty() {
        return Flow::Continue(Standing::Queued);
    } else if why.is_about_landing() && around.has_moves_in_flight {
        return Flow::Continue(Standing::Blocked);
    } else if why.is_temporary() {
        moves::stay(run, pod, reason_for(run, node, pod), why)?;
        return Flow::Continue(Standing::Blocked);
    }
    let name = run.simulation.cluster().pod(pod).map(|pod| pod.meta.to_string());
    let why = format!("{} has no way forward: {why}", name.unwrap_or_default());
    run.state.groups.edit(node, |group| group.give_up(why, now));
    Flow::Continue(Standing::Ended)
}

/// Makes those of the group's moves that are possible now.
fn make_moves(
    run: &mut StrategyRun,
    node: NodeId,
    around: &Surroundings,
    executor: &mut dyn Executor,
) -> Flow<Standing> {
    let cluster = run.simulation.cluster();
    let Some((group, name)) = run.state.groups.on(node).zip(cluster.node(node)) else {
        return Flow::Continue(Standing::Blocked);
    };
    let purpose = group.describe(name.name());
    let frees_node = group.purpose == Purpose::FreeNode;
    let nomination = match &group.purpose {
        Purpose::StartPod(pod) => {
            Some(Nomination { pod: pod.clone(), node: Some(name.name().clone()) })
        }
        _ => None,
    };
    let first = group.moves.iter().filter(|each| each.made.is_some()).count();
    let rest = Vec::from_iter(unmade(group).cloned());
    let is_still_possible = |run: &mut StrategyRun| {
        let stored = run.simulation.cluster().node(node).and_then(|it| StoredGroup::on(&it));
        stored.is_some_and(|group| group.is_running()) && try_rest(run, node, around).is_ok()
    };

    let mut made = Vec::new();
    let mut standing = Standing::Blocked;
    let mut flow = Flow::Continue(());
    let mut skipped_sources = HashSet::default();
    for (index, each) in (first..).zip(&rest) {
        let Some(PlannedMove { pod, to }) = planned_move(run.simulation.cluster(), each) else {
            continue;
        };
        if !run.state.has_slot() || (each.steered && !run.state.may_steer_more(run.input)) {
            standing = Standing::Held;
            break;
        }
        let awaits_room = to.is_some_and(|to| run.state.sources.contains(&to));
        if awaits_room || (each.steered && skipped_sources.contains(&each.to)) {
            if awaits_room {
                standing = Standing::Queued;
            }
            skipped_sources.insert(&each.from);
            continue;
        }
        let group = InGroup {
            purpose: &purpose,
            reason: &reason_for(run, node, pod),
            has_begun: run.state.groups.on(node).is_some_and(StoredGroup::has_begun),
            nomination: nomination.as_ref().filter(|_| made.len() + 1 == rest.len()),
            is_still_possible: &is_still_possible,
        };
        let assignment = Assignment {
            pod,
            errand: Errand::Stored,
            only_to: to,
            obstacle: None,
            group: Some(group),
        };
        match moves::make(run, assignment, executor) {
            Flow::Continue(Outcome::Moved(planned)) => {
                let time = executor.now().unwrap_or(run.simulation.setup().now);
                run.state.groups.note_move(node, index, planned.to.as_ref(), time);
                made.push(*planned);
            }
            Flow::Continue(Outcome::Stays) => {
                skipped_sources.insert(&each.from);
            }
            // The next cycle sees what has become of the pod.
            Flow::Continue(Outcome::Left | Outcome::Waits | Outcome::Halted) => break,
            Flow::Break(reason) => {
                flow = Flow::Break(reason);
                break;
            }
        }
    }
    if !made.is_empty() {
        standing = Standing::Moved;
        let remaining = rest.len() - made.len();
        run.plan.groups.push(Group { purpose: Some(purpose), frees_node, moves: made, remaining });
    }
    flow.map_continue(|()| standing)
}

/// What is wrong with the pod where it is.
fn reason_for(run: &StrategyRun, node: NodeId, pod: PodId) -> String {
    let is_on_node = run.simulation.cluster().pod(pod).is_some_and(|pod| pod.node == Some(node));
    match run.state.groups.on(node).map(|group| &group.purpose) {
        Some(Purpose::StartPod(pending)) => format!("it makes room for {pending}"),
        Some(Purpose::Other(purpose)) => purpose.clone(),
        _ if is_on_node => "its node is being freed".to_owned(),
        _ => "it makes way for pods of a node that is being freed".to_owned(),
    }
}
