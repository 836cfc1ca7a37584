//! The planner: one cycle of a policy on a cluster, as a pure function.
//!
//! ```text
//! strategy proposes ─> protections ─> limits ─> availability ─> landing ─> Executor ─> paper
//! ```
//!
//! Each accepted move is made on [`paper`] before the next pod is looked at, so it holds its room
//! and counts against its workload. A dry run differs from a real one only in its [`Executor`].

mod availability;
mod cycle;
mod decision;
mod destination;
mod evictor;
mod landing;
mod limits;
pub mod paper;
mod report;
mod step;
mod summary;
mod surges;
mod upsets;
mod why;

use std::{borrow::Cow, sync::LazyLock};

use evictwise_model::{Cluster, Pod, PodId, Timestamp, WhatIf};
use evictwise_placement::{Prediction, SchedulerConfig};
use evictwise_rules::{GuardConfig, learning::Memory};

use self::cycle::Cycle;
pub use self::{
    destination::Destination,
    evictor::Shield,
    limits::Limit,
    report::{Move, NodeLoad, Origin, Plan, PodKey, Skipped, Stay},
    why::{Obstacles, Why},
};
use crate::{Plugins, policy::Policy, usage::Usage};

/// All that a plan depends on, besides the cluster.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub policy: &'a Policy,
    pub guard: &'a GuardConfig,
    pub scheduler: &'a SchedulerConfig,
    pub plugins: &'a Plugins,
    pub usage: &'a Usage,
    /// How earlier evictions turned out.
    pub memory: &'a Memory,
    /// Evictions begun in earlier cycles. They count against the limits, and are not asked again.
    pub under_way: &'a [PodId],
    /// Whether to count on a guard to surge the pods that their Deployment cannot spare.
    pub may_surge: bool,
    pub now: Timestamp,
}

impl<'a> Input<'a> {
    /// With a stock scheduler and guard, no plugins, no measured load and no past.
    pub fn new(policy: &'a Policy, now: Timestamp) -> Self {
        type Defaults = (GuardConfig, SchedulerConfig, Plugins, Usage, Memory);
        static DEFAULTS: LazyLock<Defaults> = LazyLock::new(Defaults::default);
        let (guard, scheduler, plugins, usage, memory) = &*DEFAULTS;
        Self {
            policy,
            guard,
            scheduler,
            plugins,
            usage,
            memory,
            under_way: &[],
            may_surge: false,
            now,
        }
    }
}

/// Takes each move as soon as it is final.
pub trait Executor {
    fn evict(&mut self, planned: &Move, basis: Basis) -> Answer;

    fn strategy_started(&mut self, _origin: &Origin) {}

    fn strategy_finished(&mut self, _origin: &Origin) {}
}

/// What a move was decided on.
#[derive(Clone, Copy)]
pub struct Basis<'a> {
    /// With the earlier moves, and without this one.
    pub cluster: &'a Cluster,
    pub pod: &'a Pod,
    /// Made with every check on. None for a pod that has finished.
    pub prediction: Option<&'a Prediction>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Evicted,
    /// The pod will go in its own time. It counts as a move.
    UnderWay,
    /// It had gone already. That is no move, but its workload is a pod short all the same.
    Gone,
    /// It may have been evicted. That is no move, but it counts against the limits as one.
    Unclear,
    /// The pod stays, and the next one is looked at.
    Refused(String),
    /// The pod stays since no guard would surge it, with the guard's refusal if there was one.
    NotSurged(Option<String>),
    /// Nothing was evicted, and the cycle ends.
    Stop,
}

/// Evicts nothing, and lets the plan go on as if every eviction had succeeded.
pub struct DryRun;

impl Executor for DryRun {
    fn evict(&mut self, _planned: &Move, _basis: Basis) -> Answer {
        Answer::Evicted
    }
}

/// Runs one cycle. The cluster is as it was afterwards.
pub fn plan(cluster: &mut Cluster, input: &Input, executor: &mut dyn Executor) -> Plan {
    plan_within(&mut cluster.what_if(), input, executor)
}

/// Runs one cycle on top of other changes, and leaves its moves in `world`.
pub fn plan_within(world: &mut WhatIf, input: &Input, executor: &mut dyn Executor) -> Plan {
    Cycle::run(world, input, Cow::Borrowed(input.usage), executor).progress.plan
}

/// Plays cycles on paper, with time between them for every replacement to turn Ready, until one
/// moves nothing or there have been `cycles`. `world` is left as they end.
///
/// The clock stands still, so a replacement never grows old enough for PodLifeTime.
pub fn play(world: &mut WhatIf, input: &Input, cycles: usize) -> Vec<Plan> {
    let later = Input { under_way: &[], ..*input };
    let (mut plans, mut usage) = (Vec::<Plan>::new(), Cow::Borrowed(input.usage));
    while plans.len() < cycles && plans.last().is_none_or(|last| !last.moves.is_empty()) {
        let input = if plans.is_empty() { input } else { &later };
        let Cycle { setting, progress } = Cycle::run(world, input, usage, &mut DryRun);
        progress.starting.into_iter().for_each(|pod| paper::make_ready(world, pod, input.now));
        plans.push(progress.plan);
        usage = setting.usage;
        // What a pod adds to such a sample is not known, so it says nothing of later cycles.
        if !usage.prometheus.is_empty() {
            usage.to_mut().prometheus.clear();
        }
    }
    plans
}

#[cfg(test)]
mod tests;
