//! Learning from where pods really land, so that a loop ends even where the model is wrong.
//!
//! ```text
//! eviction ── Followed ── Following::settle ──> Observation ──┐
//! ordinary placement ── Sample::of_placement ──> Sample ──────┴──> Memory
//! ```
//!
//! The guard reads the [`Memory`] through [`Forecast::informed`](crate::Forecast::informed), and
//! the descheduler through [`Memory::restraint`].

mod evidence;
mod following;
mod memory;
mod observation;
mod setback;
#[cfg(test)]
mod tests;

pub use evidence::{Mismatch, Sample};
pub use following::{Followed, Following};
pub use memory::{Lesson, Memory, Restraint};
pub use observation::{Accuracy, Observation, OutcomeRecord};
pub use setback::BackOff;

/// How many of the items, taken in order, fit in so many bytes of JSON.
fn fitting<T: serde::Serialize>(items: impl Iterator<Item = T>, bytes: usize) -> usize {
    let sizes = items.map(|item| serde_json::to_vec(&item).map_or(0, |json| json.len() + 1));
    sizes.scan(bytes, |left, size| left.checked_sub(size).map(|rest| *left = rest)).count()
}
