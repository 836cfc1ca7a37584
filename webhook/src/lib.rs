//! The guard: a validating webhook on `pods/eviction`.
//!
//! ```text
//! routes ── review ──> admission ── verdict ──> report ──> reply
//!                       │    └─ from the cache alone: a refusal that was given before
//!                       └─ batch: live reads, the rules, one conditional write to the ledger
//! ```

mod admin;
mod admission;
mod audit_stream;
mod guard;
mod metrics;
mod probe;
mod reply;
mod report;
mod review;
mod routes;
mod surge;
mod upkeep;

pub use guard::{Guard, Options};
pub use surge::{Undone, undo_surges};
