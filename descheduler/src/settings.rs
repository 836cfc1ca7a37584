use std::{net::SocketAddr, path::PathBuf, time::Duration};

use evictwise_client::Connection;
use evictwise_model::Selector;
use evictwise_placement::SchedulerConfig;
use evictwise_planner::policy::Policy;

/// Everything that a run is told from outside.
#[derive(Clone, Debug)]
pub struct Settings {
    pub connection: Connection,
    pub policy: PolicySource,
    pub guard_config: Option<PathBuf>,
    /// Where the guard keeps its state. `None` looks in the usual places.
    pub guard_namespace: Option<String>,
    pub steer: bool,
    pub scheduler_config: SchedulerConfig,
    /// From the start of one cycle to the start of the next. `None` runs one cycle.
    pub interval: Option<Duration>,
    pub dry_run: bool,
    pub election: Option<Election>,
    pub serving: Option<Serving>,
    pub eviction_rate: Option<Rate>,
    /// Upstream's `EvictionsInBackground` feature gate.
    pub evictions_in_background: bool,
}

#[derive(Clone, Debug)]
pub enum PolicySource {
    File { path: PathBuf, overrides: PolicyOverrides },
    Fixed(Box<Policy>),
}

/// Settings that upstream took as flags before v0.23. They apply on top of the file's.
#[derive(Clone, Debug, Default)]
pub struct PolicyOverrides {
    pub node_selector: Option<Selector>,
    pub max_pods_to_evict_per_node: Option<u32>,
    pub evict_local_storage_pods: bool,
}

/// The Lease that replicas compete for, and the timing, as in client-go.
#[derive(Clone, Debug)]
pub struct Election {
    pub namespace: String,
    pub name: String,
    /// How long others wait for a silent leader.
    pub lease_duration: Duration,
    /// How long a leader acts without having renewed. Less than `lease_duration`.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

/// The HTTPS listener.
#[derive(Clone, Debug)]
pub struct Serving {
    pub address: SocketAddr,
    /// The certificate's and the key's file; `None` for a self-signed one.
    pub certificate: Option<(PathBuf, PathBuf)>,
    pub metrics: bool,
}

/// After `burst` evictions, one for each `spacing`.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub spacing: Duration,
    pub burst: u32,
}

impl PolicyOverrides {
    pub(crate) fn apply(&self, policy: &mut Policy) {
        for requirement in self.node_selector.iter().flat_map(|selector| &selector.requirements) {
            policy.node_selector.get_or_insert_default().require(requirement.clone());
        }
        policy.limits.per_node =
            policy.limits.per_node.into_iter().chain(self.max_pods_to_evict_per_node).min();
        for profile in &mut policy.profiles {
            profile.evictor.evict_local_storage_pods |= self.evict_local_storage_pods;
        }
    }
}
