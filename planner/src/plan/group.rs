//! Moves that serve one purpose, and the node marks that they need.
//!
//! A group is tried as a whole in the simulation. Each cycle then makes the moves that are possible
//! now, and leaves the rest to the next, which finds the marks and tries the group again.

use std::time::Duration;

use evictwise_model::{Cluster, NodeId, Pod, PodId, Timestamp};
use evictwise_rules::marks::{Destinations, MarkChange, MarkPurpose, NodeMark};
use evictwise_simulation::{Simulation, likeliest_node};
use foldhash::HashMap;

use super::{
    approval::Approval,
    decision::Decision,
    executor::Executor,
    mobility::{goes_with_node, is_leaving},
    report::{Group, Move},
    skip_reason::{RejectionCounts, SkipReason},
    start::NoStart,
    strategy_run::{Flow, STOPPED, StrategyRun},
};
use crate::packing::{Mobility, NodeIndex, Packing, PodIndex};

/// How long a mark lasts on a node that is empty, and on one whose group makes no more moves.
const KEPT_EMPTY_FOR: Duration = Duration::from_hours(1);
const WAITS_FOR: Duration = Duration::from_mins(15);
/// The guard holds no more intents than 300, and some remain from the last cycle.
const MAX_MOVES_IN_CYCLE: usize = 200;

pub(super) struct PlannedGroup {
    /// Such as `free nodes a, b`.
    pub purpose: String,
    pub marks: Vec<(NodeId, MarkPurpose)>,
    pub moves: Vec<PlannedMove>,
    /// An earlier cycle began it.
    pub is_under_way: bool,
}

pub(super) struct PlannedMove {
    pub pod: PodId,
    pub from: Option<NodeId>,
    /// Only an estimate, unless the move is steered.
    pub to: NodeId,
    pub is_steered: bool,
    /// It waits until no other pod has to leave its destination, whose room those may need to swap.
    pub goes_last: bool,
    pub reason: String,
}

/// Where a pod went in the simulation, or why it did not. None if it waited for one that did not.
pub(super) type TrialResult = Option<Result<NodeId, SkipReason>>;

impl PlannedMove {
    pub fn new(packing: &Packing, (pod, to): (PodIndex, NodeIndex), reason: String) -> Self {
        let pod = &packing.pods[pod];
        Self {
            pod: pod.id,
            from: pod.home.map(|home| packing.nodes[home].id),
            to: packing.nodes[to].id,
            is_steered: pod.mobility == Mobility::Steered,
            goes_last: false,
            reason,
        }
    }

    fn evaluate(&self, run: &mut StrategyRun) -> Result<Approval, SkipReason> {
        match run.evaluate(self.pod, self.is_steered.then_some(self.to)) {
            Decision::WellPlaced => Err(SkipReason::Deferred),
            Decision::Stay { why, .. } => Err(why),
            Decision::Move(mut approval) => {
                approval.planned.reason.clone_from(&self.reason);
                Ok(*approval)
            }
        }
    }

    /// Makes the move in the simulation, and waits for the replacement.
    fn try_out(&self, run: &mut StrategyRun) -> Result<NodeId, SkipReason> {
        let node = match self.evaluate(run) {
            Ok(approval) => {
                let targets = approval.replacement.as_ref().map(|(_, targets)| targets);
                let node = targets.and_then(|it| it.likeliest).ok_or(SkipReason::NotReplaced)?;
                run.simulate(&approval);
                run.simulation.wait();
                run.state.recent_moves = Default::default();
                node
            }
            Err(why) if why.may_pass() => self.relocate(run.simulation)?,
            Err(why) => return Err(why),
        };
        run.note_change();
        Ok(node)
    }

    /// The simulation cannot wait for what real pods are doing, so this only tests the landing.
    fn relocate(&self, simulation: &mut Simulation) -> Result<NodeId, SkipReason> {
        let cluster = simulation.cluster();
        let pod = cluster.pod(self.pod).ok_or(SkipReason::NotReplaced)?;
        let result = simulation.predictor().schedule(&pod).result;
        let node = match self.is_steered {
            true => result.feasible.contains(&self.to).then_some(self.to),
            false => likeliest_node(cluster, result.best().into_iter().map(|node| (node, 1.0))),
        };
        let node = node.and_then(|node| cluster.node(node));
        let node = node.ok_or_else(|| SkipReason::NoBetterNode(RejectionCounts::of(&result)))?;
        let (id, node_name) = (node.id, Some(node.name().clone()));
        simulation.update_pod(Pod { node_name, ..pod.pod.clone() });
        Ok(id)
    }
}

/// How many of these moves leave each node.
fn departures<'a>(moves: impl Iterator<Item = &'a PlannedMove>) -> HashMap<NodeId, usize> {
    let mut counts = HashMap::default();
    moves.filter_map(|each| each.from).for_each(|node| *counts.entry(node).or_default() += 1);
    counts
}

impl PlannedGroup {
    /// A result for each move, and what `look` sees after them. The simulation is as it was.
    pub fn try_out<T>(
        &self,
        run: &mut StrategyRun,
        look: impl FnOnce(&Simulation) -> T,
    ) -> (Vec<TrialResult>, T) {
        self.try_moves(run, &Vec::from_iter(&self.moves), look)
    }

    fn try_moves<T>(
        &self,
        run: &mut StrategyRun,
        moves: &[&PlannedMove],
        look: impl FnOnce(&Simulation) -> T,
    ) -> (Vec<TrialResult>, T) {
        let (checkpoint, before) = (run.simulation.checkpoint(), run.state.clone());
        self.mark_changes(run, |_| true).iter().for_each(|it| run.simulation.change_mark(it));
        let leaving = run.simulation.cluster().pods().filter(|pod| is_leaving(pod));
        Vec::from_iter(leaving.map(|pod| pod.id))
            .into_iter()
            .for_each(|pod| run.simulation.remove_pod(pod));
        (run.state.evictions, run.state.recent_moves) = Default::default();
        run.note_change();

        let mut results = vec![None; moves.len()];
        let (mut departures, mut has_moved) = (departures(moves.iter().copied()), true);
        while std::mem::take(&mut has_moved) {
            for (each, result) in moves.iter().zip(&mut results) {
                let waits =
                    each.goes_last && departures.get(&each.to).is_some_and(|left| *left > 0);
                if !waits
                    && !matches!(result, Some(Ok(_)))
                    && result.insert(each.try_out(run)).is_ok()
                {
                    has_moved = true;
                    each.from
                        .into_iter()
                        .for_each(|from| *departures.entry(from).or_insert(1) -= 1);
                }
            }
        }
        let seen = look(run.simulation);
        run.simulation.roll_back(&checkpoint);
        let revision = run.state.revision;
        *run.state = before;
        run.state.revision = revision;
        run.note_change();
        (results, seen)
    }

    /// Marks the nodes that are empty, and makes the moves that are possible now.
    pub fn make(&self, run: &mut StrategyRun, executor: &mut dyn Executor) -> Flow {
        let on_empty_nodes = self.mark_changes(run, |is_empty| is_empty);
        // The other nodes are marked with the first move, so a group that cannot begin holds none.
        let mut unwritten = self.mark_changes(run, |is_empty| !is_empty);
        if !write_marks(run, on_empty_nodes, executor) {
            return Flow::Continue(());
        }
        let checkpoint = run.simulation.checkpoint();
        unwritten.iter().for_each(|change| run.simulation.change_mark(change));
        run.note_change();

        let mut moves = Vec::new();
        let flow = self.make_moves(run, &mut unwritten, &mut moves, executor);
        if !unwritten.is_empty() {
            run.simulation.roll_back(&checkpoint);
            run.note_change();
        }
        let cluster = run.simulation.cluster();
        run.plan.has_group_under_way |= !moves.is_empty()
            || self
                .marks
                .iter()
                .any(|(node, why)| is_marked(cluster, *node) && !is_freed(cluster, *node, why));
        if !moves.is_empty() {
            let (purpose, remaining) = (Some(self.purpose.clone()), self.moves.len() - moves.len());
            run.plan.groups.push(Group { purpose, moves, remaining });
        }
        flow
    }

    fn make_moves(
        &self,
        run: &mut StrategyRun,
        unwritten: &mut Vec<MarkChange>,
        made: &mut Vec<Move>,
        executor: &mut dyn Executor,
    ) -> Flow {
        let (departures, mut rest) = (departures(self.moves.iter()), Vec::from_iter(&self.moves));
        for each in &self.moves {
            // The simulation has the room of an evicted pod at once, and the cluster does not.
            let waits = (each.goes_last && departures.contains_key(&each.to))
                || run.state.evictions.has_any_from(each.to)
                || !run.state.may_steer_more(run.input);
            if made.len() == MAX_MOVES_IN_CYCLE {
                break;
            } else if each.is_steered && waits {
                continue;
            }
            let mut approval = match each.evaluate(run) {
                Ok(approval) => approval,
                Err(why) => {
                    // The group has been tried as a whole, so the room is only not there yet.
                    let why = if why.is_about_landing() { SkipReason::Deferred } else { why };
                    run.stay(each.pod, each.reason.clone(), why)?;
                    continue;
                }
            };
            match run.may_start(executor) {
                Err(NoStart::OutsideWindows(_)) if self.is_under_way || !made.is_empty() => {}
                Err(why) => {
                    return run.stay(
                        each.pod,
                        each.reason.clone(),
                        SkipReason::NoStart(why.into()),
                    );
                }
                Ok(()) => {}
            }
            if !write_marks(run, unwritten.clone(), executor) {
                break;
            }
            unwritten.clear();
            let Some(live) = executor.prepare(&approval.planned) else {
                return Flow::Break(STOPPED);
            };
            if run.update_model(live) {
                let cluster = run.simulation.cluster();
                let is_possible = self.marks.iter().all(|(node, _)| is_marked(cluster, *node))
                    && self
                        .try_moves(run, &rest, |_| ())
                        .0
                        .iter()
                        .all(|it| matches!(it, Some(Ok(_))));
                // The next cycle sees the whole cluster afresh, and mends the group or drops it.
                let Some(again) = is_possible.then(|| each.evaluate(run).ok()).flatten() else {
                    break;
                };
                approval = again;
            }
            if run.execute(approval, made, executor)? {
                rest.retain(|other| other.pod != each.pod);
            }
        }
        Flow::Continue(())
    }

    /// What it takes for the marks to be current, on nodes that are empty or not as `is_wanted` says.
    fn mark_changes(&self, run: &StrategyRun, is_wanted: impl Fn(bool) -> bool) -> Vec<MarkChange> {
        let (cluster, now) = (run.simulation.cluster(), run.simulation.setup().now);
        let mut destinations = self.destinations(cluster);
        let nodes = || self.marks.iter().filter_map(|(id, why)| Some((cluster.node(*id)?, why)));
        let stored = Destinations::stored_on(nodes().map(|(node, _)| node.node));
        let is_stored = |each: &PlannedMove| {
            let known =
                cluster.pod(each.pod).and_then(|pod| cluster.node_named(stored.get(&pod.meta)?));
            !each.is_steered || known.is_some_and(|node| node.id == each.to)
        };
        let are_stored = destinations.is_empty() || self.moves.iter().all(is_stored);

        let (mut changes, mut is_any_stale) = (Vec::new(), !are_stored);
        for (node, purpose) in nodes() {
            let (is_empty, old) = (is_freed(cluster, node.id, purpose), NodeMark::of(&node));
            let lifetime = if is_empty { KEPT_EMPTY_FOR } else { WAITS_FOR };
            let after = |time: Duration| {
                let time = time.saturating_add(run.input.interval.saturating_mul(2));
                let second = now.checked_add(time).unwrap_or(now).as_second();
                Timestamp::from_second(second).unwrap_or(now)
            };
            let is_stale = old.as_ref().is_none_or(|old| old.expires < after(lifetime / 2));
            is_any_stale |= is_stale && !is_empty;
            let change = MarkChange {
                node: node.name().clone(),
                old,
                new: Some(NodeMark { purpose: purpose.clone(), expires: after(lifetime) }),
                destinations: destinations.remove(&node.id).unwrap_or_default(),
                nominee: None,
                why: self.purpose.clone(),
            };
            changes.extend(
                (is_wanted(is_empty) && (is_stale || !is_empty)).then_some((is_empty, change)),
            );
        }
        // The nodes share the destinations out among them, so they are written all or none.
        changes.retain(|(is_empty, _)| *is_empty || is_any_stale);
        changes.into_iter().map(|(_, change)| change).collect()
    }

    /// Each node that is being freed keeps those of its own pods, and a share of the others.
    fn destinations(&self, cluster: &Cluster) -> HashMap<NodeId, Destinations> {
        let departures = departures(self.moves.iter());
        let freed = self.marks.iter().filter(|(_, purpose)| *purpose == MarkPurpose::Consolidate);
        let nodes = Vec::from_iter(freed.map(|it| it.0).filter(|it| departures.contains_key(it)));
        let mut all = HashMap::from_iter(nodes.iter().map(|node| (*node, Destinations::default())));
        for (each, turn) in self.moves.iter().zip(nodes.iter().cycle()) {
            let keeper = each.from.filter(|from| all.contains_key(from)).unwrap_or(*turn);
            if let Some((pod, to)) = cluster.pod(each.pod).zip(cluster.node(each.to)) {
                all.entry(keeper).or_default().insert(&pod.meta, to.name().clone());
            }
        }
        all
    }
}

fn is_marked(cluster: &Cluster, node: NodeId) -> bool {
    cluster.node(node).is_some_and(|node| NodeMark::of(&node).is_some())
}

pub(super) fn is_freed(cluster: &Cluster, node: NodeId, purpose: &MarkPurpose) -> bool {
    *purpose == MarkPurpose::Consolidate
        && cluster.pods_on(node).all(|pod| pod.is_finished() || goes_with_node(&pod))
}

/// False once one cannot be written.
pub(super) fn write_marks(
    run: &mut StrategyRun,
    changes: Vec<MarkChange>,
    executor: &mut dyn Executor,
) -> bool {
    for change in changes {
        if !executor.change_mark(&change) {
            run.skip(format!("the mark of node {} could not be changed", change.node));
            return false;
        }
        run.simulation.change_mark(&change);
        run.note_change();
    }
    true
}
