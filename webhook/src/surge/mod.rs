//! Carries surges out.
//!
//! ```text
//! verdict ──> start: take a slot, release the pod
//! cache ────> controller ──> driver: live reads, next step, ledger, patch or eviction
//!             undo ────────> driver
//! ```
//!
//! Every replica runs the controller. None of them owns a surge: each write is conditional, so two
//! that take the same step do no harm, and any can go on where another stopped.

pub mod controller;
mod driver;
mod metrics;
mod patch;
mod slots;
mod start;
mod story;
mod undo;

use evictwise_client::ApiServer;
use prometheus_client::registry::Registry;
use tokio::sync::Notify;
pub use undo::{Undone, undo_surges};

use self::metrics::SurgeMetrics;
use self::slots::SharedSlots;

pub struct Surges {
    /// Without it no surge starts, but those in flight are still seen through.
    may_start: bool,
    pub slots: SharedSlots,
    metrics: SurgeMetrics,
    started: Notify,
}

impl Surges {
    pub fn new(
        server: &ApiServer,
        namespace: &str,
        may_start: bool,
        registry: &mut Registry,
    ) -> Self {
        Self {
            may_start,
            slots: SharedSlots::new(server, namespace),
            metrics: SurgeMetrics::register(registry),
            started: Notify::new(),
        }
    }
}
