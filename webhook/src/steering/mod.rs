//! Steers replacements to the nodes that the descheduler chose.
//!
//! `/mutate` gates a new pod from memory alone. Every replica then pairs, nominates and ungates the
//! gated pods that it sees. The pairing is one conditional write, so they need no leader.

mod gates;
mod intents;
mod mutate;

pub use gates::release_gates;
pub use intents::{SharedIntents, watch_intents};
pub use mutate::mutate;
