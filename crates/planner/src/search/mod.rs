//! Where pods should go, for Consolidate and MakeRoom.
//!
//! ```text
//! cluster ─> Layout ─> free_nodes or start_pods ─> Sequencer ─> groups
//! ```
//!
//! The search lowers one cost. In order, that is the Pending pods, the price of the nodes in use,
//! and the disruption of the moves. No saving buys a breach of the scheduler's filters, which
//! `placement` supplies, or of a workload's [`Resilience`].
//!
//! It first looks for a good final layout, in which changing a pod's destination costs nothing.
//! The sequencer then plays the moves one by one from the real layout, and cuts them into groups.
//! The planner tries those in its simulation before any pod moves.

mod bounds;
mod build;
mod cost;
mod cover;
mod displace;
mod exchange;
mod first_choice;
mod free_nodes;
mod insert;
mod keep_reason;
mod layout;
mod local_storage;
mod ranking;
mod resilience;
mod selection;
mod sequence;
mod series;
mod simplex;
mod spare_moves;
mod start_pods;
mod survival;
mod usable;

pub(crate) use self::{
    bounds::Bounds,
    build::Rules,
    free_nodes::{Freeing, free_nodes},
    layout::{Layout, NodeIndex},
    resilience::ExposureCheck,
    selection::Goal,
    start_pods::{Shortfall, start_pods},
};
pub use self::{
    cost::{NodeCost, node_costs},
    keep_reason::KeepReason,
    local_storage::guarded_local_volumes,
    resilience::{Exposure, Resilience, is_spot},
};
