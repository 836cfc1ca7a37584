//! From the groups that a strategy yields to those that may run.
//!
//! ```text
//! Strategy::groups ──> trial in the simulation ──> StoredGroups
//! one pod:  leaving ──> landing ──> the guard's review ──> Approval
//! ```
//!
//! A single move is a group of one. It needs no trial and is not stored, but passes the same tests.

pub mod approval;
mod availability;
pub mod context;
pub mod decision;
pub mod forming;
mod landing;
pub mod leaving;
pub mod limits;
pub mod pace;
pub mod protections;
mod recent_moves;
pub mod run;
pub mod state;
pub mod stored;
pub mod trial;
