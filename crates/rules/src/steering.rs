//! Steering: which new pod goes to the node that a plan chose for an evicted pod's replacement.
//!
//! ```text
//! descheduler: store an Intent, evict ──> /mutate: gate the new pod ──> guard: pair, nominate, ungate
//! ```

use std::time::Duration;

use evictwise_model::{Cluster, Kind, Meta, Name, Node, Pod, Timestamp, Uid};
use evictwise_placement::{Predictor, SchedulerConfig};
use serde::{Deserialize, Serialize};

use crate::marks::MAKE_ROOM;

/// On an Eviction: the descheduler has stored an intent. It is only a hint to look for that.
pub const STEERED: &str = "evictwise.io/steered";

/// How long a gate may stay on a pod while its nomination is being tried.
pub const GATE_DEADLINE: Duration = Duration::from_secs(5);
/// A pod's creation time is cut to the second, and comes from another clock.
const CLOCK_MARGIN: Duration = Duration::from_secs(5);

/// How long an intent waits for a replacement that is created at once, and for one that is created
/// only when the old pod has stopped.
const WAITS_FOR: Duration = Duration::from_mins(2);
const WAITS_FOR_EXIT: Duration = Duration::from_mins(15);
/// An intent that has its replacement stays so long, for every guard replica to come to the same node.
const KEPT_AFTER_PAIRING: Duration = Duration::from_secs(15);
/// So many fit in an annotation, even with the longest names.
const MAX_INTENTS: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    pub namespace: Name,
    /// The pod that is evicted.
    pub pod: Name,
    pub uid: Uid,
    /// The object that creates its replacement. A rollout's new pods have another.
    controller: Uid,
    /// The replacement has the same name, as in a StatefulSet.
    keeps_name: bool,
    pub node: Name,
    pub expires: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replacement: Option<Uid>,
}

impl Intent {
    /// None for a pod that has no controller.
    pub fn new(cluster: &Cluster, pod: &Pod, node: Name, now: Timestamp) -> Option<Self> {
        let owner = pod.meta.controller()?;
        let is_late = cluster.controller_of(pod).is_none_or(|it| it.replaces_after_exit);
        Some(Self {
            namespace: pod.meta.namespace.clone(),
            pod: pod.meta.name.clone(),
            uid: pod.meta.uid.clone(),
            controller: owner.uid.clone(),
            keeps_name: owner.builtin() == Some(Kind::StatefulSet),
            node,
            expires: now.checked_add(if is_late { WAITS_FOR_EXIT } else { WAITS_FOR }).ok()?,
            replacement: None,
        })
    }

    fn awaits(&self, new: NewPod) -> bool {
        self.replacement.is_none()
            && self.namespace == new.namespace
            && self.controller == *new.controller
            && (!self.keeps_name || self.pod == new.name)
    }

    /// Until its controller has lost the old pod, a new one comes from scaling up.
    fn is_old_pod_lost(&self, cluster: &Cluster) -> bool {
        let old = cluster.pod_named(&self.namespace, &self.pod);
        !old.is_some_and(|old| {
            let is_owned = old.meta.controller().is_some_and(|it| it.uid == self.controller);
            old.meta.uid == self.uid && old.is_active() && is_owned
        })
    }
}

/// What is known of a pod while it is being created.
#[derive(Clone, Copy, Debug)]
pub struct NewPod<'a> {
    pub namespace: &'a str,
    /// Empty if the API server has yet to make it up.
    pub name: &'a str,
    pub controller: &'a Uid,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{MAX_INTENTS} steered moves are under way already")]
pub struct TooManyIntents;

/// Oldest first. One record holds all, so that no intent can get two pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Intents {
    intents: Vec<Intent>,
}

impl Intents {
    pub fn add(&mut self, intent: Intent, now: Timestamp) -> Result<(), TooManyIntents> {
        let is_replaced =
            |other: &Intent| (&other.namespace, &other.pod) == (&intent.namespace, &intent.pod);
        self.intents.retain(|other| other.expires > now && !is_replaced(other));
        (self.intents.len() < MAX_INTENTS).then(|| self.intents.push(intent)).ok_or(TooManyIntents)
    }

    /// For an eviction that did not happen.
    pub fn remove(&mut self, pod: &Uid) {
        self.intents.retain(|intent| intent.uid != *pod);
    }

    /// Those that are still waiting for a replacement.
    pub fn open(&self, now: Timestamp) -> impl Iterator<Item = &Intent> {
        self.intents.iter().filter(move |it| it.expires > now && it.replacement.is_none())
    }

    /// Where this pod's replacement is to go.
    pub fn destination(&self, pod: &Uid, now: Timestamp) -> Option<&Name> {
        self.open(now).find(|intent| intent.uid == *pod).map(|intent| &intent.node)
    }

    /// One for each steered replacement that is still to come.
    pub fn replacement_placeholders(&self, cluster: &Cluster, now: Timestamp) -> Vec<Pod> {
        let stand_in = |intent: &Intent| {
            let old = cluster.pod_named(&intent.namespace, &intent.pod);
            replacement_placeholder(old.filter(|old| old.meta.uid == intent.uid)?.pod, &intent.node)
        };
        self.open(now).filter_map(stand_in).collect()
    }

    /// The node of the move in which this is the old pod or the replacement.
    pub fn node_for(&self, pod: &Uid, now: Timestamp) -> Option<&Name> {
        let is_of_pod = |it: &&Intent| {
            (it.uid == *pod && it.expires > now) || it.replacement.as_ref() == Some(pod)
        };
        self.intents.iter().find(is_of_pod).map(|intent| &intent.node)
    }

    /// Whether the pod may be a replacement, and so has to be gated.
    pub fn await_pod(&self, new: NewPod, now: Timestamp) -> bool {
        self.open(now).any(|intent| intent.awaits(new))
    }

    /// Gives a gated pod the oldest intent that waits for it, unless it has one, and returns the node.
    pub fn pair(&mut self, cluster: &Cluster, pod: &Pod, now: Timestamp) -> Option<Name> {
        let meta = &pod.meta;
        let uid = Some(pod.meta.uid.clone());
        if let Some(paired) = self.intents.iter().find(|intent| intent.replacement == uid) {
            return Some(paired.node.clone());
        }
        let controller = &meta.controller()?.uid;
        let new = NewPod { namespace: &meta.namespace, name: &meta.name, controller };
        let is_waiting = |other: &&Pod| {
            other.meta.controller() == meta.controller()
                && self.intents.iter().all(|it| it.replacement.as_ref() != Some(&other.meta.uid))
        };
        let waiting = gated_pods(cluster).filter(is_waiting).count();
        let due =
            |it: &&mut Intent| it.expires > now && it.awaits(new) && it.is_old_pod_lost(cluster);
        let due = Vec::from_iter(self.intents.iter_mut().filter(due));
        // More intents than pods: the oldest are of replacements that were never gated.
        let missed = due.len().saturating_sub(waiting.max(1));
        let intent = due.into_iter().nth(missed)?;
        (intent.replacement, intent.expires) = (uid, now.checked_add(KEPT_AFTER_PAIRING).ok()?);
        Some(intent.node.clone())
    }
}

pub fn gated_pods(cluster: &Cluster) -> impl Iterator<Item = &Pod> {
    let pods = cluster.unscheduled_pods().map(|pod| pod.pod);
    pods.filter(|pod| pod.spec.has_steering_gate && !pod.meta.terminating)
}

/// How long a gated pod has waited.
pub fn gated_for(pod: &Pod, now: Timestamp) -> Duration {
    let waited = pod.meta.created.get().map(|created| now.duration_since(created));
    waited.and_then(|waited| waited.try_into().ok()).unwrap_or_default()
}

/// Whether no guard seems to be dealing with a gated pod.
pub fn is_overdue(pod: &Pod, now: Timestamp) -> bool {
    gated_for(pod, now) > GATE_DEADLINE + CLOCK_MARGIN
}

/// A nomination holds room on its node and tells node autoscalers that the pod has a place. So it
/// is made only where the pod fits now, and nothing else keeps it from being scheduled.
pub fn may_nominate(cluster: &Cluster, scheduler: &SchedulerConfig, pod: &Pod, node: &str) -> bool {
    let Some(node) = cluster.node_named(node) else { return false };
    !pod.spec.has_scheduling_gates
        && may_steer_to(pod, &node)
        && Predictor::new(cluster, scheduler).schedule(pod).result.feasible.contains(&node.id)
}

/// The scheduler takes a nominated node without scoring it, so it would not heed a
/// `PreferNoSchedule` taint, such as the one on a node that cluster-autoscaler means to remove.
/// Only the group that clears a node for a Pending pod steers other pods there.
pub fn may_steer_to(pod: &Pod, node: &Node) -> bool {
    node.taints.iter().all(|taint| taint.key == MAKE_ROOM || pod.spec.tolerates(taint))
}

/// A stand-in on its destination for a replacement that comes only once the old pod has stopped, as
/// a StatefulSet's does. It has no owner, so it only takes room. None unless the old pod is stopping.
pub fn replacement_placeholder(old: &Pod, node: &Name) -> Option<Pod> {
    old.meta.terminating.then(|| {
        let meta = Meta {
            namespace: old.meta.namespace.clone(),
            name: format!("{}++", old.meta.name).into(),
            labels: old.meta.labels.clone(),
            ..Meta::default()
        };
        Pod { meta, node_name: Some(node.clone()), spec: old.spec.clone(), ..Pod::default() }
    })
}
