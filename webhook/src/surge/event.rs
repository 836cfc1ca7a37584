//! A change in a surge as one value, from which its Event, audit record and metric derive.

use evictwise_client::{Event, Subject};
use evictwise_model::{Kind, Meta, Name, Timestamp};
use evictwise_rules::surge::{GiveBackReason, Slot, Surge};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SurgeEventKind {
    Started,
    Completed,
    /// The old pod went before the workload had another Ready one.
    Interrupted,
    /// Given back, because something overtook it.
    Cancelled,
    /// Given back, because no replacement became Ready.
    Failed,
    Stuck,
}

impl SurgeEventKind {
    pub const ENDS: [Self; 4] = [Self::Completed, Self::Interrupted, Self::Cancelled, Self::Failed];
}

/// Serializes as a line of the audit stream.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "record", rename = "surge")]
pub struct SurgeEvent {
    time: Timestamp,
    #[serde(rename = "event")]
    pub kind: SurgeEventKind,
    namespace: Name,
    pod: Name,
    workload: String,
    node: Option<Name>,
    pub message: String,
    #[serde(skip)]
    subject: Subject,
}

impl SurgeEvent {
    pub fn of_slot(slot: &Slot, kind: SurgeEventKind, message: String) -> Self {
        let (namespace, name) = (slot.namespace.clone(), slot.deployment.clone());
        let deployment =
            Meta { namespace, name, uid: slot.deployment_uid.clone(), ..Meta::default() };
        Self {
            time: Timestamp::now(),
            kind,
            namespace: slot.namespace.clone(),
            pod: slot.pod.clone(),
            workload: slot.workload().to_string(),
            node: Some(slot.node.clone()),
            message,
            subject: Subject::new(Kind::Deployment, &deployment),
        }
    }

    pub fn of_surge(surge: &Surge, kind: SurgeEventKind, message: String) -> Self {
        let meta = &surge.pod.meta;
        let owner = meta.controller().map(|owner| Subject::owner(&meta.namespace, owner));
        Self {
            time: Timestamp::now(),
            kind,
            namespace: meta.namespace.clone(),
            pod: meta.name.clone(),
            workload: surge.workload.to_string(),
            node: surge.pod.node_name.clone(),
            message,
            subject: owner.unwrap_or_else(|| Subject::new(Kind::Pod, meta)),
        }
    }

    pub fn given_back(surge: &Surge, reason: &GiveBackReason) -> Self {
        let (pod, replica_set) = (&surge.pod.meta.name, &surge.active.replica_set);
        let kind =
            if reason.is_failure() { SurgeEventKind::Failed } else { SurgeEventKind::Cancelled };
        Self::of_surge(
            surge,
            kind,
            format!("Gave {pod} back to ReplicaSet {replica_set}: {reason}."),
        )
    }

    pub fn to_event(&self) -> Event {
        let (reason, warning) = match self.kind {
            SurgeEventKind::Started => ("SurgeStarted", false),
            SurgeEventKind::Completed => ("SurgeCompleted", false),
            SurgeEventKind::Cancelled => ("SurgeCancelled", false),
            SurgeEventKind::Interrupted => ("SurgeInterrupted", true),
            SurgeEventKind::Failed => ("SurgeFailed", true),
            SurgeEventKind::Stuck => ("SurgeStuck", true),
        };
        Event {
            subject: self.subject.clone(),
            warning,
            reason: reason.to_owned(),
            action: "Surge".to_owned(),
            note: self.message.clone(),
        }
    }
}
