//! Runs groups: those that are stored, and then the strategy's new ones.
//!
//! Every move takes the one path in [`moves`], and is applied to the simulation before the next is
//! looked at. A dry run differs from a real one only in its [`Executor`].

pub mod executor;
pub mod marks;
mod moves;
mod running;
pub mod start;

use std::ops::ControlFlow;

use evictwise_rules::groups::Purpose;

use self::{
    executor::Executor,
    moves::{Assignment, Outcome},
};
use crate::group::{forming, leaving::Errand, run::StrategyRun};
use crate::plan::{Group, PendingPod};
use crate::strategy::{self, Findings};

/// Breaks with the reason why the cycle ends early.
pub(crate) type Flow<T = ()> = ControlFlow<&'static str, T>;

/// One strategy's part of a cycle.
pub(crate) fn run(run: &mut StrategyRun, executor: &mut dyn Executor) -> Flow {
    let first_group = run.plan.groups.len();
    let reports = run.plan.consolidations.len();
    let flow = run_groups(run, executor);
    report_stored_groups(run, first_group, reports);
    flow
}

fn run_groups(run: &mut StrategyRun, executor: &mut dyn Executor) -> Flow {
    let stored = run.state.groups.running_of(&run.strategy.origin);
    let is_busy = running::carry_on(run, &stored, executor)?;
    let origin = &run.strategy.origin;
    if let Err(why) = start::may_start(run, executor) {
        run.skip(why.to_string());
        return Flow::Continue(());
    } else if is_busy {
        // A search now would see pods that are only starting, and would soon be out of date.
        run.plan.has_group_under_way = true;
        run.state.leave_to_follow_up(origin, None);
        return Flow::Continue(());
    } else if run.state.lacks_slots
        && let Some(pods) = run.input.handover.waiting_pods(origin)
    {
        run.state.leave_to_follow_up(origin, pods.iter().cloned());
        return Flow::Continue(());
    }
    let formed = match forming::form(run) {
        Ok(formed) => formed,
        Err(reason) => {
            run.skip(reason);
            return Flow::Continue(());
        }
    };
    for (node, why) in &formed.reopened {
        marks::reopen(run, *node, why, executor);
    }
    let stored = marks::store_new(run, formed.stored, executor);
    let Findings { groups, consolidation, pending, warnings, if_futile, .. } = formed.findings;
    run.plan.consolidations.extend(consolidation);
    run.plan.pending.extend(pending);
    run.plan.warnings.extend(warnings);
    running::carry_on(run, &stored, executor)?;

    let first_group = run.plan.groups.len();
    let first_stay = run.plan.stays.len();
    make_single_moves(run, &groups, executor)?;
    let stays = &run.plan.stays[first_stay..];
    if let Some(explain) = if_futile
        && run.plan.groups.len() == first_group
        && !stays.is_empty()
    {
        run.skip(explain(stays));
    }
    Flow::Continue(())
}

fn make_single_moves(
    run: &mut StrategyRun,
    groups: &[strategy::Group],
    executor: &mut dyn Executor,
) -> Flow {
    let origin = &run.strategy.origin;
    for group in groups {
        for each in &group.moves {
            let Some(pod) = run.simulation.cluster().pod(each.pod) else { continue };
            let uid = pod.meta.uid.clone();
            if !run.input.handover.allows_single_move(origin, &uid) {
                continue;
            } else if run.state.lacks_slots && pod.is_ready() {
                // Deciding it would cost a prediction that is out of date by its turn.
                run.state.leave_to_follow_up(origin, Some(uid));
                continue;
            }
            let assignment = Assignment {
                pod: each.pod,
                errand: Errand::Single,
                only_to: None,
                obstacle: group.obstacle.as_deref(),
                group: None,
            };
            match moves::make(run, assignment, executor)? {
                Outcome::Moved(made) => run.plan.groups.push(Group {
                    purpose: None,
                    frees_node: false,
                    moves: vec![*made],
                    remaining: 0,
                }),
                Outcome::Waits => run.state.leave_to_follow_up(origin, Some(uid)),
                Outcome::Left | Outcome::Stays => {}
                Outcome::Halted => return Flow::Continue(()),
            }
        }
    }
    Flow::Continue(())
}

/// A strategy sees its stored groups as finished, so its reports lack their moves and Pending pods.
fn report_stored_groups(run: &mut StrategyRun, first_group: usize, first_report: usize) {
    let origin = &run.strategy.origin;
    let cluster = run.simulation.cluster();
    let mut moves: usize = run.plan.groups[first_group..].iter().map(|it| it.moves.len()).sum();
    let mut served = Vec::new();
    for node in run.state.groups.running_of(origin) {
        let Some(group) = run.state.groups.on(node) else { continue };
        moves += group.moves.iter().filter(|each| each.made.is_none()).count();
        if let Purpose::StartPod(pod) = &group.purpose {
            served.push(PendingPod {
                namespace: pod.namespace.clone(),
                name: pod.name.clone(),
                profile: origin.profile.clone(),
                node: cluster.node(node).map(|node| node.name().clone()),
                moves: group.moves.len(),
                why: None,
            });
        }
    }
    for report in &mut run.plan.consolidations[first_report..] {
        report.moves = moves;
    }
    let names = foldhash::HashSet::from_iter(served.iter().map(|it| (&it.namespace, &it.name)));
    run.plan.pending.retain(|it| !names.contains(&(&it.namespace, &it.name)));
    run.plan.pending.splice(..0, served);
}
