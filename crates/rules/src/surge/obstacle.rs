//! Why a pod that is held for its workload's size is not surged, and what would change that.

use std::fmt;

use evictwise_config::GoDuration;
use evictwise_model::{Kind, Name, well_known::TEMPLATE_HASH};

use crate::{BudgetBlock, WayOut, annotations::SURGE};

/// Displays as a clause, to follow "because".
#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Obstacle {
    NotADeployment,
    UnknownDeployment,
    /// By the configuration or an annotation.
    Off,
    /// By the guard's command line.
    Disabled,
    Recreate,
    NoMaxSurge,
    Paused,
    RollingOut,
    ExclusiveClaim(Name),
    UnknownClaim(Name),
    ExclusiveDisk(Name),
    /// The release would take the pod out of that object's selection, or put it in.
    SelectsHash {
        kind: Kind,
        name: Name,
    },
    /// Only its own node suits the pod, and that is leaving.
    Pinned,
    /// Knative would take the surge for a failure of the pod's Revision.
    Knative,
    /// The guard may not hide the pod from Karpenter, which answers each surge with another.
    KarpenterLoop,
    /// The API server refuses the guard's patch, with these words.
    Forbidden(String),
    /// It would refuse the old pod's eviction even with the replacement Ready.
    Budget(BudgetBlock),
    SameNode {
        node: Name,
        why: String,
    },
    NoRoom {
        why: String,
    },
    /// The old pod itself keeps its replacement off every node.
    BlockedByOldPod {
        why: String,
    },
    BackOff {
        why: String,
        left: GoDuration,
    },
    /// Another surge of the same Deployment.
    WorkloadBusy,
    ClusterBusy {
        limit: u32,
    },
    NodeBusy(Name),
    CoolDown {
        node: Name,
        left: GoDuration,
    },
    /// The guard lacks a permission, or the API server failed it.
    GuardError(String),
}

impl Obstacle {
    /// Whether it goes away by itself, so that a caller who keeps asking gets its surge.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::RollingOut
                | Self::WorkloadBusy
                | Self::ClusterBusy { .. }
                | Self::NodeBusy(_)
                | Self::CoolDown { .. }
        )
    }

    /// For an obstacle under which a hold would do more harm than the eviction, why the pod goes.
    pub(crate) fn way_out(&self) -> Option<WayOut> {
        match self {
            // Knative holds a Revision's requests while it has no pod.
            Self::Knative => Some(WayOut::Knative),
            Self::KarpenterLoop => Some(WayOut::KarpenterLoop),
            _ => None,
        }
    }

    /// What the operator can do, as an imperative.
    pub fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::NotADeployment | Self::Pinned | Self::Knative => return None,
            Self::KarpenterLoop => "let the guard set karpenter.sh/do-not-disrupt on pods".into(),
            Self::Forbidden(_) => "let the guard patch pods in this namespace".into(),
            Self::UnknownDeployment => "let evictwise read deployments".into(),
            Self::Off => format!("switch surge on with the annotation {SURGE}=true"),
            Self::Disabled => "run the guard without --no-surge".into(),
            Self::Recreate => "change the strategy to RollingUpdate if two copies may run".into(),
            Self::NoMaxSurge => "set maxSurge to 1 if an extra copy may run".into(),
            Self::Paused => "resume the rollout".into(),
            Self::RollingOut => "retry once that has finished".into(),
            Self::ExclusiveClaim(_) | Self::ExclusiveDisk(_) => {
                "use a ReadWriteMany volume if two copies may write to it at once".into()
            }
            Self::UnknownClaim(_) => "let evictwise read persistentvolumeclaims".into(),
            Self::SelectsHash { .. } => format!("take {TEMPLATE_HASH} out of that selector"),
            Self::Budget(_) => "change the budget".into(),
            Self::SameNode { .. } => "cordon the node if you are emptying it".into(),
            Self::NoRoom { .. } => "make room for a second pod".into(),
            Self::BlockedByOldPod { .. } => "relax the pod's anti-affinity or spread".into(),
            Self::BackOff { left, .. } => format!("remove that cause and retry in {left}"),
            Self::WorkloadBusy | Self::NodeBusy(_) => "retry once that has ended".into(),
            Self::ClusterBusy { .. } => "retry once one has ended".into(),
            Self::CoolDown { left, .. } => format!("retry in {left}"),
            Self::GuardError(_) => "retry and see to that if it goes on".into(),
        })
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotADeployment => f.write_str("only a Deployment's pods can be"),
            Self::UnknownDeployment => f.write_str("the Deployment's strategy is unknown"),
            Self::Off => f.write_str("surge is off for it"),
            Self::Disabled => f.write_str("surge is off in the guard"),
            Self::Recreate => f.write_str("the Deployment's strategy is Recreate"),
            Self::NoMaxSurge => f.write_str("the Deployment's maxSurge is 0"),
            Self::Paused => f.write_str("the Deployment is paused"),
            Self::RollingOut => f.write_str("the Deployment is rolling out or scaling"),
            Self::ExclusiveClaim(claim) => write!(f, "only one node or pod can use claim {claim}"),
            Self::UnknownClaim(claim) => write!(f, "the access modes of claim {claim} are unknown"),
            Self::ExclusiveDisk(disk) => write!(f, "only one pod can use disk {disk}"),
            Self::SelectsHash { kind, name } => {
                write!(f, "{kind} {name} selects on {TEMPLATE_HASH}")
            }
            Self::Pinned => f.write_str("it can run only on its own node"),
            Self::Knative => f.write_str("Knative would take its Revision for failed"),
            Self::KarpenterLoop => f.write_str("Karpenter answers each surge with another"),
            Self::Forbidden(why) => write!(f, "the guard may not patch it ({why})"),
            Self::Budget(block) => write!(f, "even with a replacement {block}"),
            Self::SameNode { node, why } => {
                write!(f, "the replacement would come back to node {node} ({why})")
            }
            Self::NoRoom { why } => write!(f, "the replacement would fit on no node ({why})"),
            Self::BlockedByOldPod { why } => {
                write!(f, "the replacement can run nowhere until this pod has gone ({why})")
            }
            Self::BackOff { why, .. } => write!(f, "the last surge was withdrawn ({why})"),
            Self::WorkloadBusy => f.write_str("another surge of the Deployment is under way"),
            Self::ClusterBusy { limit } => {
                write!(f, "the cluster is at its limit of surges (surges.maxAtOnce {limit})")
            }
            Self::NodeBusy(node) => {
                write!(f, "node {node} is not leaving and has a surge under way")
            }
            Self::CoolDown { node, .. } => {
                write!(f, "node {node} is not leaving and has just had a surge")
            }
            Self::GuardError(what) => write!(f, "the guard {what}"),
        }
    }
}
