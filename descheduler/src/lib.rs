//! The descheduler: a policy and a cluster in, a plan of useful moves out, and the loop that
//! carries it out.

pub mod policy;
pub mod usage;
