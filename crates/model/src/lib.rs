//! The cluster as compact plain data.
//!
//! ```text
//! API JSON ── Decoder ──> Object ── Cluster::apply ──> Cluster ── what_if ──> WhatIf
//! ```
//!
//! A [`Decoder`] reads only the fields that decisions use, and shares what replicas have in
//! common. A [`Cluster`] holds the result and keeps its indexes current on every change.

mod affinity;
mod cluster;
mod controller;
mod decode;
mod device;
mod device_selector;
mod intern;
mod kind;
mod labels;
mod meta;
mod moment;
mod node;
mod object;
mod page;
mod pod;
mod pod_spec;
mod quantity;
mod quota;
mod resources;
mod selector;
mod selector_text;
mod storage;
mod taint;
mod uid;
mod wire;
mod workload;

pub use affinity::{
    AffinityTerm, Inclusion, NodeAffinity, NodeSelector, NodeTerm, PodAffinity, PodRules,
    PreferredNodeTerm, SpreadConstraint, Unsatisfiable, WeightedTerm,
};
pub use cluster::{
    AffinityHolders, AlikePods, Cluster, CustomSize, Domain, ImageSpread, Load, NodeId, NodeRef,
    PodId, PodRef, PodsPerNode, PoolState, Scale, StoredSlice, Table, Topology, UndoPoint, WhatIf,
};
pub use controller::{Controller, ControllerStatus, IntOrPercent, Rollout, Template};
pub use decode::{DecodeError, Decoder, essentials};
pub use device::{
    Allocation, Consumer, Device, DeviceClaim, DeviceClass, DeviceCount, DeviceNodes,
    DeviceRequest, DeviceTaintRule, DeviceTaintSelector, PodResourceClaim, PoolId, ResourceClaim,
    ResourceSlice,
};
pub use device_selector::DeviceSelector;
pub use jiff::Timestamp;
pub use kind::Kind;
pub use labels::Labels;
pub use meta::{Meta, Owner};
pub use moment::Moment;
pub use node::{Image, Node};
pub use object::{Budget, Namespace, NetworkPolicy, Object, PriorityClass, Service};
pub use page::Page;
pub use pod::{
    Condition, ContainerRole, ContainerState, ContainerStatus, Phase, Pod, PodStatus, Qos,
    StatusDetail,
};
pub use pod_spec::{Container, Demand, Disk, HostPort, PodSpec, Volume};
pub use quantity::{Quantity, QuantityError};
pub use quota::{Quota, QuotaScope};
pub use resources::Resources;
pub use selector::{Operator, Requirement, Selector, SelectorError};
pub use storage::{
    AccessMode, Claim, ClaimProperties, CsiDriver, CsiNode, PersistentVolume, StorageCapacity,
    StorageClass, VolumeAttachment, VolumeProperties,
};
pub use taint::{Effect, Taint, Toleration};
pub use uid::Uid;
pub use workload::Workload;

/// A short string that is cheap to clone: a name, a label key or a value.
pub type Name = smol_str::SmolStr;

/// Label keys, gates and finalizers that have a fixed meaning.
pub mod well_known {
    pub const HOSTNAME: &str = "kubernetes.io/hostname";
    pub const ZONE: &str = "topology.kubernetes.io/zone";
    pub const EXCLUDE_FROM_LOAD_BALANCERS: &str =
        "node.kubernetes.io/exclude-from-external-load-balancers";
    pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
    pub const TEMPLATE_HASH: &str = "pod-template-hash";
    pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
    pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
    pub const REVISION_HASH: &str = "controller-revision-hash";
    pub const JOB_INDEX_FAILURE_COUNT: &str = "batch.kubernetes.io/job-index-failure-count";
    pub const STEERING_GATE: &str = "evictwise.io/steering";
    pub const SURGE_FINALIZER: &str = "evictwise.io/surge";
}
