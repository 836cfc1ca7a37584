//! The chart, installed by the real helm, and the programs as it runs them.

mod chart;
mod credentials;
mod flow_control;
mod lifecycle;
mod load;
mod monitoring;
pub mod release;
mod soak;
pub mod traces;
mod values;
