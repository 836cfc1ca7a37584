//! Everything that talks to the API server.
//!
//! [`ApiServer`] is the connection: it loads the model once, reads single objects and evicts.
//! A [`Mirror`] keeps a model current from watches, a [`Store`] keeps small records in Leases, and
//! [`Events`] publishes in the background. [`Outcomes`] learns from where pods really land.

mod cache;
mod error;
mod events;
mod evict;
pub mod ledger;
mod list;
mod load;
mod managed_fields;
mod marks;
mod mirror;
mod outcomes;
mod owner;
mod patch;
mod read;
mod redact;
mod request;
mod retry;
mod running_guard;
mod scales;
mod server;
mod steering;
mod store;
mod surges;
mod watch;

pub use cache::Cache;
pub use error::{Error, Permission, Verb, rbac_rules};
pub use events::{Event, Events, Subject};
pub use evict::{Eviction, EvictionResult};
pub use load::{KindsToRead, ListVersions, LoadObserver, Loaded};
pub use mirror::{Change, Mirror, MirrorStatus};
pub use outcomes::{Outcomes, OutcomesUser, StoredOutcomes};
pub use redact::without_secret_path;
pub use request::{Request, Resource};
pub use running_guard::{GuardRecord, GuardSearch, RunningGuard, USUAL_NAMESPACE};
pub use server::{ApiServer, Connection};
pub use steering::INTENTS_LEASE;
pub use store::{Record, Store, Stored, Written};
pub use surges::SURGES_LEASE;
