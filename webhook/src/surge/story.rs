//! A turn in a surge as one value, from which its Event, audit record and metric derive.

use evictwise_client::{Event, Subject};
use evictwise_model::{Kind, Meta, Name, Timestamp, Workload};
use evictwise_rules::surge::{Reason, Slot, Surge};
use serde::Serialize;

use crate::Guard;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Turn {
    Started,
    Completed,
    /// The old pod went before the workload had another Ready one.
    Interrupted,
    /// Withdrawn, because something overtook it.
    Cancelled,
    /// Withdrawn, because no replacement became Ready.
    Failed,
    Stuck,
}

/// Serializes as a line of the audit stream.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "record", rename = "surge")]
pub struct Story {
    time: Timestamp,
    event: Turn,
    namespace: Name,
    pod: Name,
    workload: String,
    node: Option<Name>,
    pub message: String,
    #[serde(skip)]
    subject: Subject,
}

impl Story {
    pub fn of_slot(slot: &Slot, event: Turn, message: String) -> Self {
        let (namespace, name) = (slot.namespace.clone(), slot.deployment.clone());
        let deployment =
            Meta { namespace, name, uid: slot.deployment_uid.clone(), ..Meta::default() };
        Self {
            time: Timestamp::now(),
            event,
            namespace: slot.namespace.clone(),
            pod: slot.pod.clone(),
            workload: workload_of(slot).to_string(),
            node: Some(slot.node.clone()),
            message,
            subject: Subject::new(Kind::Deployment, &deployment),
        }
    }

    pub fn of_surge(surge: &Surge, event: Turn, message: String) -> Self {
        let meta = &surge.pod.meta;
        let owner = meta.controller().map(|owner| Subject::owner(&meta.namespace, owner));
        Self {
            time: Timestamp::now(),
            event,
            namespace: meta.namespace.clone(),
            pod: meta.name.clone(),
            workload: surge.workload.to_string(),
            node: surge.pod.node_name.clone(),
            message,
            subject: owner.unwrap_or_else(|| Subject::new(Kind::Pod, meta)),
        }
    }

    pub fn withdrawn(surge: &Surge, reason: &Reason) -> Self {
        let (pod, replica_set) = (&surge.pod.meta.name, &surge.attempt.replica_set);
        let turn = if reason.is_failure() { Turn::Failed } else { Turn::Cancelled };
        Self::of_surge(
            surge,
            turn,
            format!("Gave {pod} back to ReplicaSet {replica_set}: {reason}."),
        )
    }

    pub fn event(&self) -> Event {
        let (reason, warning) = match self.event {
            Turn::Started => ("SurgeStarted", false),
            Turn::Completed => ("SurgeCompleted", false),
            Turn::Cancelled => ("SurgeCancelled", false),
            Turn::Interrupted => ("SurgeInterrupted", true),
            Turn::Failed => ("SurgeFailed", true),
            Turn::Stuck => ("SurgeStuck", true),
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

pub fn workload_of(slot: &Slot) -> Workload {
    Workload::new(Kind::Deployment, &slot.namespace, &slot.deployment)
}

impl Guard {
    pub(super) fn tell(&self, story: &Story) {
        if !self.audit.write(story) {
            self.metrics.audit_dropped.inc();
        }
        self.surges.metrics.count(story.event);
        self.events.publish(story.event());
    }
}
