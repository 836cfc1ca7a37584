//! A descheduler policy as validated data, and the way from a user's file to it.
//!
//! Field names follow the keys of a `descheduler/v1alpha2` file.

mod evictor;
mod fit;
mod packing;
mod read;
mod selectors;
mod shared;
mod strategies;
mod utilization;
mod values;
mod window;
mod write;

use std::collections::BTreeMap;

use evictwise_config::Node;
use evictwise_model::Selector;
use serde::{Deserialize, Serialize};

pub use evictor::*;
pub use fit::*;
pub use packing::*;
pub use read::{CustomPlugins, Diagnostic, Invalid, Loaded, NoPlugins, PluginKind, Severity, read};
pub use shared::*;
pub use strategies::*;
pub use utilization::*;
pub use values::*;
pub use window::Windows;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// The nodes that strategies see.
    pub node_selector: Option<Selector>,
    pub limits: EvictionLimits,
    pub windows: Windows,
    pub grace_period_seconds: Option<u32>,
    pub eviction_failure_event_notification: bool,
    pub prometheus: Option<PrometheusProvider>,
    pub profiles: Vec<Profile>,
}

/// Evictions in one cycle, across profiles. `None` is unlimited, and 0 forbids all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EvictionLimits {
    pub per_node: Option<u32>,
    pub per_namespace: Option<u32>,
    pub total: Option<u32>,
    /// Across cycles, in any sixty minutes.
    pub per_hour: Option<u32>,
}

impl EvictionLimits {
    pub(crate) fn allow_any(self) -> bool {
        ![self.per_node, self.per_namespace, self.total, self.per_hour].contains(&Some(0))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub name: String,
    /// The policy's must be open as well.
    pub windows: Windows,
    pub evictor: Evictor,
    /// The enabled strategies: the `deschedule` list, then the `balance` list.
    pub strategies: Vec<StrategyConfig>,
    /// The `args` of custom checks that have a `pluginConfig` entry, by name.
    pub check_args: BTreeMap<String, Node>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StrategyConfig {
    pub shared: SharedArgs,
    pub args: StrategyArgs,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PrometheusProvider {
    pub url: String,
    /// Without it, the service account's token is sent.
    pub auth_token: Option<AuthToken>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AuthToken {
    pub secret_reference: SecretReference,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretReference {
    pub namespace: String,
    pub name: String,
}

impl Policy {
    /// The selectors by which it confines the freeing of nodes.
    pub fn pools(&self) -> Vec<&Selector> {
        let own = self.enabled_strategies().filter_map(|(_, strategy)| match &strategy.args {
            StrategyArgs::Consolidate(args) => args.node_selector.as_ref(),
            _ => None,
        });
        own.chain(&self.node_selector).collect()
    }

    /// kube-better-node's job: move pods to a node that their preferred node affinity rates higher
    /// by more than the tolerance.
    pub fn better_node(tolerance: u32) -> Self {
        let args =
            NodeAffinityArgs { node_affinity_type: vec![NodeAffinityType::Preferred], tolerance };
        let args = StrategyArgs::RemovePodsViolatingNodeAffinity(args);
        let strategies = vec![StrategyConfig { shared: SharedArgs::default(), args }];
        let profile = Profile { name: "better-node".to_owned(), strategies, ..Profile::default() };
        Self { profiles: vec![profile], ..Self::default() }
    }

    /// The strategies in the order of a cycle: every profile's `deschedule` list, then every
    /// profile's `balance` list.
    pub fn enabled_strategies(&self) -> impl Iterator<Item = (&Profile, &StrategyConfig)> {
        let at = move |point| {
            let all = self.profiles.iter().flat_map(|p| p.strategies.iter().map(move |s| (p, s)));
            all.filter(move |(_, strategy)| strategy.args.point() == point)
        };
        at(ExtensionPoint::Deschedule).chain(at(ExtensionPoint::Balance))
    }
}

/// A rule that spans several keys of one mapping is broken.
#[derive(Debug)]
struct Conflict {
    /// The key to point at.
    key: &'static str,
    message: String,
}

fn require(holds: bool, key: &'static str, message: impl Into<String>) -> Result<(), Conflict> {
    if holds { Ok(()) } else { Err(Conflict { key, message: message.into() }) }
}

#[cfg(test)]
mod tests;
