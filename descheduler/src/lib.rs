//! The descheduler: a policy and a cluster in, a plan of useful moves out, and the loop that
//! carries it out.

pub mod plan;
mod plugins;
pub mod policy;
pub mod run;
pub mod strategy;
pub mod usage;

pub use plugins::{FitCheck, Plugins};
