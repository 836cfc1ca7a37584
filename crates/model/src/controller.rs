//! The objects that make pods: Deployments, ReplicaSets, StatefulSets, ReplicationControllers and Jobs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Kind, Labels, Meta, Name, Pod, PodSpec, Selector, well_known::REVISION_HASH};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controller {
    pub kind: Kind,
    pub meta: Meta,
    /// `spec.replicas`, or a Job's parallelism.
    pub replicas: u32,
    pub selector: Selector,
    pub template: Template,
    pub rollout: Rollout,
    /// A paused Deployment or a suspended Job.
    pub paused: bool,
    pub min_ready_seconds: u32,
    /// The ordinal of a StatefulSet's first pod.
    pub first_ordinal: u32,
    /// A StatefulSet that creates a pod only while those of lower ordinals are Ready.
    pub creates_in_order: bool,
    /// The names of a StatefulSet's volume claim templates.
    pub claim_templates: Vec<Name>,
    /// A replacement is created only once the old pod has stopped.
    pub replaces_after_exit: bool,
    /// How many more evictions a Job takes without failing. `None` if they do not count, as for other kinds.
    pub retries_left: Option<u32>,
    /// An indexed Job's `backoffLimitPerIndex`, if evictions count against it.
    pub retries_per_index: Option<u32>,
    pub status: ControllerStatus,
}

impl Controller {
    /// Whether its controller has yet to act on the latest change of the spec.
    pub fn is_unobserved(&self) -> bool {
        self.kind != Kind::Job && self.status.observed_generation < self.meta.generation
    }

    /// Whether the pod is a StatefulSet's, with an ordinal that a scale-down has given up.
    pub fn is_scaled_away(&self, pod: &Pod) -> bool {
        self.index_of(pod).is_some_and(|index| !(0..i64::from(self.replicas)).contains(&index))
    }

    /// Whether the pod is a StatefulSet's, and would be created again from a newer revision.
    pub fn is_outdated(&self, pod: &Pod) -> bool {
        let is_below_partition = matches!(self.rollout, Rollout::Ordered { partition, .. }
            if self.index_of(pod) < Some(partition.into()));
        let update = &self.status.update_revision;
        !is_below_partition
            && !update.is_empty()
            && pod.meta.labels.get(REVISION_HASH).is_some_and(|revision| revision != update)
    }

    /// The names of a StatefulSet's pods that come before this one, lowest ordinal first.
    pub fn pods_before(&self, pod: &Pod) -> impl Iterator<Item = String> {
        let indexes = 0..self.index_of(pod).unwrap_or(0);
        indexes.map(|index| format!("{}-{}", self.meta.name, index + i64::from(self.first_ordinal)))
    }

    /// The ordinal of a StatefulSet's pod, counted from the set's first.
    fn index_of(&self, pod: &Pod) -> Option<i64> {
        let suffix = pod.meta.name.strip_prefix(self.meta.name.as_str())?.strip_prefix('-')?;
        let ordinal = suffix.parse::<u32>().ok().filter(|_| self.kind == Kind::StatefulSet)?;
        Some(i64::from(ordinal) - i64::from(self.first_ordinal))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template {
    pub labels: Labels,
    /// Set, it bypasses the scheduler.
    pub node_name: Option<Name>,
    pub spec: Arc<PodSpec>,
}

/// How a change of the template reaches the pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    /// A Deployment's `RollingUpdate`.
    Rolling {
        max_surge: IntOrPercent,
        max_unavailable: IntOrPercent,
    },
    Recreate,
    /// A StatefulSet's `RollingUpdate`: pods below the partition keep their revision.
    Ordered {
        partition: u32,
        max_unavailable: IntOrPercent,
    },
    /// Only new pods get it: `OnDelete`, and every kind that has no rollouts.
    OnDelete,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ControllerStatus {
    pub observed_generation: i64,
    pub replicas: u32,
    pub updated_replicas: u32,
    pub ready_replicas: u32,
    pub available_replicas: u32,
    pub current_revision: Name,
    pub update_revision: Name,
    /// The message of a true `ReplicaFailure` condition: why pods cannot be created.
    pub replica_failure: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub enum IntOrPercent {
    Count(u32),
    Percent(u32),
}

impl IntOrPercent {
    /// As a count out of `total`, rounded up.
    pub fn ceil_of(self, total: u32) -> u64 {
        self.hundredths_of(total).div_ceil(100)
    }

    /// As a count out of `total`, rounded down.
    pub fn floor_of(self, total: u32) -> u64 {
        self.hundredths_of(total) / 100
    }

    fn hundredths_of(self, total: u32) -> u64 {
        match self {
            IntOrPercent::Count(count) => u64::from(count) * 100,
            IntOrPercent::Percent(percent) => u64::from(percent) * u64::from(total),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a whole number or a percentage")]
enum IntOrString {
    Int(u32),
    String(String),
}

impl TryFrom<IntOrString> for IntOrPercent {
    type Error = String;

    fn try_from(value: IntOrString) -> Result<Self, String> {
        match value {
            IntOrString::Int(count) => Ok(IntOrPercent::Count(count)),
            IntOrString::String(text) => match text.strip_suffix('%') {
                Some(percent) => percent.parse().map(IntOrPercent::Percent),
                None => text.parse().map(IntOrPercent::Count),
            }
            .map_err(|_| format!("{text:?} is neither a whole number nor a percentage")),
        }
    }
}

impl From<IntOrPercent> for IntOrString {
    fn from(value: IntOrPercent) -> Self {
        match value {
            IntOrPercent::Count(count) => IntOrString::Int(count),
            IntOrPercent::Percent(percent) => IntOrString::String(format!("{percent}%")),
        }
    }
}
