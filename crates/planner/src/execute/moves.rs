//! The one path of every move: decide, wait for its turn, look at the live cluster, evict, simulate.

use evictwise_model::{NodeId, PodId};
use evictwise_placement::Landing;
use evictwise_rules::nominations::Nomination;

use super::{
    Flow,
    executor::{Answer, Executor, LiveObjects, MoveContext},
    start::{self, NoStart},
};
use crate::group::{approval::Approval, decision::Decision, leaving::Errand, run::StrategyRun};
use crate::plan::{Move, SkipReason};

const STOPPED: &str = "the cycle was stopped";

/// One pod that is to move.
#[derive(Clone, Copy)]
pub(super) struct Assignment<'a> {
    pub pod: PodId,
    pub errand: Errand,
    /// The node that its group has chosen for it.
    pub only_to: Option<NodeId>,
    /// Why it stays even if it passes every test.
    pub obstacle: Option<&'a SkipReason>,
    pub group: Option<InGroup<'a>>,
}

/// What a stored group adds to one of its moves.
#[derive(Clone, Copy)]
pub(super) struct InGroup<'a> {
    pub purpose: &'a str,
    pub reason: &'a str,
    /// Such a group goes on after its window has closed.
    pub has_begun: bool,
    /// For the last move that a Pending pod waits for. Its room must be held before it comes free.
    pub nomination: Option<&'a Nomination>,
    /// Asked once the live cluster has turned out to differ from the model.
    pub is_still_possible: &'a dyn Fn(&mut StrategyRun) -> bool,
}

pub(super) enum Outcome {
    Moved(Box<Move>),
    /// The pod had gone already, or may have been evicted.
    Left,
    Stays,
    /// It would move, but too many moves are in flight.
    Waits,
    /// The pod stays, and so must those after it: no move may start, or its group is out of reach.
    Halted,
}

/// If the pod stays, the plan gets the reason.
pub(super) fn make(
    run: &mut StrategyRun,
    assignment: Assignment,
    executor: &mut dyn Executor,
) -> Flow<Outcome> {
    let Some(mut approval) = decide(run, assignment)? else {
        return Flow::Continue(Outcome::Stays);
    };
    if needs_slot(run, &approval) && !run.state.has_slot() {
        return Flow::Continue(Outcome::Waits);
    }
    let Some(live) = executor.prepare(&approval.planned) else { return Flow::Break(STOPPED) };
    if update_model(run, live) {
        if assignment.group.is_some_and(|group| !(group.is_still_possible)(run)) {
            return Flow::Continue(Outcome::Halted);
        }
        let Some(again) = decide(run, assignment)? else { return Flow::Continue(Outcome::Stays) };
        approval = again;
    }
    // This comes after the wait for the rate limit, during which a pause may have begun.
    match start::may_start(run, executor) {
        Ok(()) => {}
        Err(NoStart::OutsideWindows(_)) if assignment.group.is_some_and(|it| it.has_begun) => {}
        Err(why) => {
            stay(run, approval.pod, approval.planned.reason, SkipReason::NoStart(why.into()))?;
            return Flow::Continue(Outcome::Halted);
        }
    }
    let Some(nomination) = assignment.group.and_then(|group| group.nomination) else {
        return evict(run, approval, executor);
    };
    executor.change_nomination(nomination);
    run.simulation.change_nomination(nomination);
    let outcome = evict(run, approval, executor);
    if !matches!(outcome, Flow::Continue(Outcome::Moved(_) | Outcome::Left)) {
        let withdrawal = Nomination { node: None, ..nomination.clone() };
        executor.change_nomination(&withdrawal);
        run.simulation.change_nomination(&withdrawal);
    }
    outcome
}

/// A pod that is down has nothing to lose, and a forced move's replacement may well stay Pending.
fn needs_slot(run: &StrategyRun, approval: &Approval) -> bool {
    let is_ready = || run.simulation.cluster().pod(approval.pod).is_some_and(|pod| pod.is_ready());
    let is_replaced = approval.planned.to.is_some() && !approval.planned.is_forced;
    run.input.starts_slowly && is_replaced && is_ready()
}

/// None if the pod need not or may not move.
fn decide(run: &mut StrategyRun, assignment: Assignment) -> Flow<Option<Approval>> {
    let Assignment { pod, errand, only_to, obstacle, group } = assignment;
    let (reason, why) = match (run.decide(pod, errand, only_to), obstacle) {
        (Decision::NotProposed, _) => return Flow::Continue(None),
        (Decision::Stay { reason, why }, _) => (reason, why),
        (Decision::Move(approval), Some(why)) => (approval.planned.reason, why.clone()),
        (Decision::Move(mut approval), None) => {
            if let Some(group) = group {
                approval.planned.reason = group.reason.to_owned();
                approval.planned.group = Some(group.purpose.to_owned());
            }
            return Flow::Continue(Some(*approval));
        }
    };
    match group {
        // The group has passed its trial, so the room is only not there yet.
        Some(group) if why.is_about_landing() => {
            stay(run, pod, group.reason.to_owned(), SkipReason::Deferred)?
        }
        Some(group) => stay(run, pod, group.reason.to_owned(), why)?,
        None => stay(run, pod, reason, why)?,
    }
    Flow::Continue(None)
}

/// Breaks if the reason is a limit that leaves room for no other pod either.
pub(super) fn stay(run: &mut StrategyRun, pod: PodId, reason: String, why: SkipReason) -> Flow {
    let end = if let SkipReason::Limit(limit) = why { limit.end_of_cycle() } else { None };
    run.note_stay(pod, reason, why);
    end.map_or(Flow::Continue(()), Flow::Break)
}

/// Whether the live objects differ from the model.
fn update_model(run: &mut StrategyRun, live: LiveObjects) -> bool {
    let mut has_changed = false;
    for (name, node) in live.nodes {
        let Some(known) = run.simulation.cluster().node_named(&name) else { continue };
        match node {
            Some(mut node) => {
                // Every heartbeat makes a new version.
                node.meta.resource_version.clone_from(&known.meta.resource_version);
                if node == *known.node {
                    continue;
                }
                run.simulation.put_node(node);
            }
            // What has become of its pods is not known, only that it takes no more.
            None => run.simulation.cordon(known.id),
        }
        has_changed = true;
    }
    if let Some(pod) = live.pod
        && let Some(known) = run.simulation.cluster().pod_named(&pod.meta.namespace, &pod.meta.name)
        && known.meta.uid == pod.meta.uid
        && *known.pod != pod
    {
        run.simulation.update_pod(pod);
        has_changed = true;
    }
    if has_changed {
        run.note_change();
    }
    has_changed
}

fn evict(run: &mut StrategyRun, approval: Approval, executor: &mut dyn Executor) -> Flow<Outcome> {
    let cluster = run.simulation.cluster();
    let Some(pod) = cluster.pod(approval.pod) else { return Flow::Continue(Outcome::Stays) };
    let context = MoveContext { cluster, pod: pod.pod, prediction: approval.prediction() };
    let answer = executor.evict(&approval.planned, context);
    let why = match answer {
        Answer::Stop => return Flow::Break(STOPPED),
        Answer::Refused(message) => SkipReason::Refused(message),
        Answer::NotSurged(message) => SkipReason::NotSurged(message),
        Answer::Gone => {
            simulate(run, &approval);
            return Flow::Continue(Outcome::Left);
        }
        Answer::Evicted | Answer::Surging | Answer::Migrating | Answer::Unclear => {
            if needs_slot(run, &approval) {
                run.state.take_slot(cluster, &approval);
            }
            run.state.count_move(pod, &approval.planned);
            simulate(run, &approval);
            if answer == Answer::Unclear {
                return Flow::Continue(Outcome::Left);
            }
            let made = Move { is_surge: answer == Answer::Surging, ..approval.planned };
            return Flow::Continue(Outcome::Moved(Box::new(made)));
        }
    };
    stay(run, approval.pod, approval.planned.reason, why)?;
    Flow::Continue(Outcome::Stays)
}

fn simulate(run: &mut StrategyRun, approval: &Approval) {
    let simulation = &mut *run.simulation;
    let state = &mut *run.state;
    let planned = &approval.planned;
    let Some(old) = simulation.cluster().pod(approval.pod).map(|pod| pod.pod.clone()) else {
        return;
    };
    state.revision += 1;
    run.answers.forget_consents();
    let Some((review, targets)) = &approval.review_and_targets else {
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
