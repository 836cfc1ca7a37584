//! One cycle of a policy, as a pure function, and what comes of it.
//!
//! Each move is applied to the [`Simulation`] before the next pod is looked at, so it takes its room
//! and counts against its workload. A dry run differs from a real one only in its [`Executor`].

mod cycle;
mod handover;
mod input;
mod preview;
mod report;
mod skip_reason;
mod summary;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use evictwise_rules::groups::PodKey;
use evictwise_simulation::Simulation;

pub(crate) use self::handover::Unfinished;
pub use self::{
    handover::Handover,
    input::Input,
    preview::plan_cycles,
    report::{Group, Move, NodeLoad, Origin, Plan, Skipped, Stay},
    skip_reason::{RejectionCounts, SkipReason},
};
pub use crate::execute::{
    executor::{Answer, DryRun, Executor, LiveObjects, MoveContext},
    start::NoStart,
};
pub use crate::group::{leaving::REQUEST_EVICT_ONLY, limits::Limit, protections::ProtectedBy};
pub use crate::strategy::report::{Consolidation, KeptNode, PendingPod};

/// Runs one cycle, and leaves its moves in the simulation.
pub fn plan(simulation: &mut Simulation, input: &Input, executor: &mut dyn Executor) -> Plan {
    let (plan, usage) = cycle::run(simulation, input, Cow::Borrowed(input.usage), executor);
    Plan { expected_loads: usage.nodes_changed_since(input.usage), ..plan }
}
