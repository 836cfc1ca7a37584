//! Claims, volumes and what limits where they can be used.
//!
//! A large cluster has a claim and a volume for most pods, so these keep no general metadata.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Labels, Name, NodeSelector, Selector};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AccessMode {
    ReadWriteOnce,
    ReadOnlyMany,
    ReadWriteMany,
    ReadWriteOncePod,
    #[serde(other)]
    Other,
}

/// A PersistentVolumeClaim, or the template of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Claim {
    /// `None` when unset, which on a template means the default class.
    pub class: Option<Name>,
    pub access_modes: Vec<AccessMode>,
    pub size: i64,
    pub block: bool,
    pub selector: Option<Box<Selector>>,
    pub volume_name: Option<Name>,
    /// It names a volume, and the binding is complete.
    pub bound: bool,
    /// Lost, or being deleted.
    pub unusable: bool,
    /// The node for which its volume is being provisioned.
    pub selected_node: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolume {
    pub labels: Labels,
    pub class: Name,
    pub access_modes: Vec<AccessMode>,
    pub size: i64,
    pub block: bool,
    pub node_affinity: Option<Arc<NodeSelector>>,
    pub csi: Option<CsiVolume>,
    /// NFS or a host's folder, which a node mounts without attaching it.
    pub skips_attaching: bool,
    /// Available, and not being deleted.
    pub available: bool,
    /// The namespace and name of the claim that it is bound to or reserved for.
    pub claim: Option<(Name, Name)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct CsiVolume {
    pub driver: Name,
    #[serde(rename = "volumeHandle")]
    pub handle: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageClass {
    pub provisioner: Name,
    /// Its binding mode is `WaitForFirstConsumer`.
    pub waits_for_consumer: bool,
    /// A node must match one of them, if there are any.
    pub allowed_topologies: Vec<Selector>,
    pub is_default: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiNode {
    /// How many volumes each driver can attach, for the drivers that have a limit.
    pub limits: Vec<(Name, u32)>,
    /// Every driver that is installed on the node.
    pub drivers: Box<[Name]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiDriver {
    pub tracks_capacity: bool,
    /// `preventPodSchedulingIfMissing`: a pod with its volumes needs a node that has the driver.
    pub must_be_installed: bool,
    pub skips_attaching: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageCapacity {
    pub class: Name,
    pub nodes: Option<Selector>,
    pub largest_volume: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumeAttachment {
    pub node: Name,
    pub driver: Name,
    pub volume_name: Option<Name>,
}
