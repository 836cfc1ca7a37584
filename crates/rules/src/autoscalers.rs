//! What the guard tells node autoscalers through annotations on pods.
//!
//! An autoscaler reads budgets before it drains a node, but knows nothing of holds and surges. Two
//! things follow, and the guard answers each with annotations that it records as its own:
//!
//! - It would choose a node whose drain one pod holds. The guard *keeps it away* from that pod.
//! - During a drain it looks for room for every pod on the node, although a released pod has its
//!   replacement already. It would launch a spare node, so the guard *hides* the pod from it.

use std::collections::BTreeMap;

use evictwise_config::GoDuration;
use evictwise_model::{Name, Node, Pod, Timestamp};
use serde::{Deserialize, Serialize};

use crate::surge::{State, has_surge_marker};
use crate::{Caller, CallerKind, GuardConfig};

/// The service accounts that the autoscalers' own charts and examples make.
const USUAL_ACCOUNTS: [&str; 4] = [
    "system:serviceaccount:kube-system:cluster-autoscaler",
    "system:serviceaccount:kube-system:cluster-autoscaler-aws-cluster-autoscaler",
    "system:serviceaccount:kube-system:karpenter",
    "system:serviceaccount:karpenter:karpenter",
];

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const DO_NOT_EVICT: &str = "karpenter.sh/do-not-evict";
/// cluster-autoscaler launches no node for a pod that is younger than this says. Its `daemonset-pod`
/// would do that too, but would also make the node look empty, and so get it deleted under the pod.
const SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";

/// The annotations that the guard may set, each with its value.
const ANNOTATIONS: [(&str, &str); 3] =
    [(SAFE_TO_EVICT, "false"), (DO_NOT_DISRUPT, "true"), (SCALE_UP_DELAY, "876000h")];

/// Karpenter's taint on a node that it is removing, since and before its version 1.
const KARPENTER_TAINTS: [&str; 2] = ["karpenter.sh/disrupted", "karpenter.sh/disruption"];
/// cluster-autoscaler's taint on a node that it is draining.
const CLUSTER_AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";

/// The annotation that lists the guard's own.
pub const RECORD: &str = "evictwise.io/autoscaler-annotations";
/// The version of a record that only keeps autoscalers away.
const VERSION_KEEPING_AWAY: u32 = 1;
/// The version of a record that hides its pod. A replica that reads only version 1 leaves such a
/// pod alone. It would otherwise remove the record, and with it the user's own values.
const VERSION_HIDING: u32 = 2;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: u32,
    keys: Vec<String>,
    /// The user's own values, to be put back when the pod is no longer hidden.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    replaced: BTreeMap<String, Name>,
}

impl Record {
    /// An empty one if the pod has none. None if it is damaged or of a later release, in which case
    /// the pod must be left alone.
    fn of(pod: &Pod) -> Option<Self> {
        let Some(text) = pod.meta.annotations.get(RECORD) else { return Some(Self::default()) };
        let record: Self = serde_json::from_str(text).ok()?;
        [VERSION_KEEPING_AWAY, VERSION_HIDING].contains(&record.version).then_some(record)
    }

    /// Whether the guard set this annotation, and it still has the guard's value.
    fn owns(&self, pod: &Pod, key: &str) -> bool {
        let value = pod.meta.annotations.get(key);
        self.keys.iter().any(|own| own == key)
            && value.is_some_and(|value| ANNOTATIONS.contains(&(key, value.as_str())))
    }
}

/// Annotations to set or, with None, to remove.
pub type AnnotationChanges = BTreeMap<&'static str, Option<String>>;

/// What a pod's annotations should say. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    keeps_cluster_autoscaler_away: bool,
    keeps_karpenter_away: bool,
    hides_from_karpenter: bool,
    hides_from_cluster_autoscaler: bool,
}

impl Wanted {
    /// For a pod that would hold a drain.
    pub fn holding(node: Option<&Node>) -> Self {
        Self {
            keeps_cluster_autoscaler_away: true,
            // On a node that Karpenter is removing anyway, the annotation would keep it from asking
            // for the eviction, so that no hold would be reported or timed. It would also make
            // Karpenter discard the node that it has launched for the pod.
            keeps_karpenter_away: !is_drained_by_karpenter(node),
            ..Self::default()
        }
    }

    /// For a released pod on a node that Karpenter has not chosen. It would replace that node with
    /// one for a pod that is about to go.
    pub fn released(config: &GuardConfig, node: Option<&Node>) -> Self {
        let keeps_karpenter_away = !is_one_exempt(config) && !is_drained_by_karpenter(node);
        Self { keeps_karpenter_away, ..Self::default() }
    }

    /// Keeps away those autoscalers that the pod keeps away now.
    pub fn as_before(pod: &Pod, node: Option<&Node>) -> Self {
        let record = Record::of(pod).unwrap_or_default();
        Self {
            keeps_cluster_autoscaler_away: record.owns(pod, SAFE_TO_EVICT),
            keeps_karpenter_away: record.owns(pod, DO_NOT_DISRUPT)
                && !is_drained_by_karpenter(node),
            ..Self::default()
        }
    }

    /// Also hides a pod that is released, or is being released, from a drain of its node.
    #[must_use]
    pub fn hiding(self, pod: &Pod, node: Option<&Node>, now: Timestamp) -> Self {
        let surge = State::of(pod).ok().and_then(|state| state.active);
        // Karpenter does not begin to ask for a hidden pod, and only its requests can end the hold
        // of a surge that is stuck.
        let is_overdue = surge.is_some_and(|surge| surge.deadline <= now);
        Self {
            hides_from_karpenter: is_drained_by_karpenter(node) && !is_overdue,
            hides_from_cluster_autoscaler: is_drained_by_cluster_autoscaler(node),
            ..self
        }
    }

    pub fn hides_from_karpenter(&self) -> bool {
        self.hides_from_karpenter
    }

    fn keeps_away_with(&self, key: &str) -> bool {
        (key == SAFE_TO_EVICT && self.keeps_cluster_autoscaler_away)
            || (key == DO_NOT_DISRUPT && self.keeps_karpenter_away)
    }

    fn hides_with(&self, key: &str) -> bool {
        (key == SCALE_UP_DELAY && self.hides_from_cluster_autoscaler)
            || (key == DO_NOT_DISRUPT && self.hides_from_karpenter)
    }
}

pub(crate) fn is_drained_by_karpenter(node: Option<&Node>) -> bool {
    node.is_some_and(|node| node.taints.iter().any(|it| KARPENTER_TAINTS.contains(&&*it.key)))
}

fn is_drained_by_cluster_autoscaler(node: Option<&Node>) -> bool {
    node.is_some_and(|node| node.taints.iter().any(|taint| taint.key == CLUSTER_AUTOSCALER_TAINT))
}

/// Whether the node shows that an autoscaler is at work, which will answer a Pending pod.
pub(crate) fn is_autoscaled(node: &Node) -> bool {
    node.meta.labels.contains("karpenter.sh/nodepool")
        || is_drained_by_karpenter(Some(node))
        || is_drained_by_cluster_autoscaler(Some(node))
}

/// Whether it is a spot instance that Karpenter is removing, by choice or after an interruption.
pub fn is_spot_node_in_drain(node: &Node) -> bool {
    is_drained_by_karpenter(Some(node))
        && node.meta.labels.get("karpenter.sh/capacity-type").is_some_and(|it| it == "spot")
}

/// An autoscaler that passes every rule is never held, so nothing may keep it from asking.
pub(crate) fn is_one_exempt(config: &GuardConfig) -> bool {
    let is_exempt = |user| Caller { user, ..Caller::default() }.kind(config) == CallerKind::Exempt;
    USUAL_ACCOUNTS.into_iter().any(is_exempt)
}

/// What it takes for the pod's annotations to say what is wanted. `applied_by_others` are the keys
/// that somebody has applied with the guard's own value, which makes them that user's.
///
/// A user's annotation stays, with one exception: a value that does not hide the pod, such as
/// `do-not-disrupt: "false"`, is replaced for as long as the pod must be hidden.
pub fn changes(pod: &Pod, wanted: &Wanted, applied_by_others: &[String]) -> AnnotationChanges {
    let annotations = &pod.meta.annotations;
    let mut changes = AnnotationChanges::new();
    if *wanted == Wanted::default() && !annotations.contains(RECORD) {
        return changes;
    }
    let Some(old) = Record::of(pod) else { return changes };
    let mut new = Record { version: VERSION_KEEPING_AWAY, ..Record::default() };
    for (key, own_value) in ANNOTATIONS {
        let is_own = old.owns(pod, key) && !applied_by_others.iter().any(|it| it == key);
        let users_value = match is_own {
            true => old.replaced.get(key),
            false => annotations.get(key),
        };
        let hides = wanted.hides_with(key);
        let sets_own_value = match users_value {
            Some(value) => hides && value != own_value,
            None => hides || wanted.keeps_away_with(key),
        };
        if !sets_own_value {
            changes.insert(key, users_value.map(ToString::to_string));
            continue;
        }
        changes.insert(key, Some(own_value.to_owned()));
        new.keys.push(key.to_owned());
        if hides {
            new.version = VERSION_HIDING;
        }
        if let Some(value) = users_value {
            new.replaced.insert(key.to_owned(), value.clone());
        }
    }
    let record = if new.keys.is_empty() { None } else { serde_json::to_string(&new).ok() };
    changes.insert(RECORD, record);
    changes.retain(|key, value| annotations.get(key).map(|it| it.as_str()) != value.as_deref());
    changes
}

/// Whether the guard keeps an autoscaler from the pod's node, for longer than a surge takes.
pub fn keeps_node(pod: &Pod) -> bool {
    let keeps_away = |record: Record| {
        [SAFE_TO_EVICT, DO_NOT_DISRUPT].into_iter().any(|key| record.owns(pod, key))
    };
    pod.is_active() && !has_surge_marker(pod) && Record::of(pod).is_some_and(keeps_away)
}

/// The annotation by which a user asks that the pod not be disrupted now, if there is one.
pub fn protecting_annotation(pod: &Pod, now: Timestamp) -> Option<&'static str> {
    // Karpenter counts a duration from the pod's start.
    let has_expired = |value: &str| {
        let (Ok(GoDuration(limit)), Some(started)) = (value.parse(), pod.status.started.get())
        else {
            return false;
        };
        started.checked_add(limit).is_ok_and(|end| end <= now)
    };
    let protects = |key: &str, value: &str| match key {
        SAFE_TO_EVICT => !value.eq_ignore_ascii_case("true"),
        DO_NOT_DISRUPT if has_expired(value) => false,
        _ => !value.eq_ignore_ascii_case("false"),
    };
    let record = Record::of(pod).unwrap_or_default();
    [SAFE_TO_EVICT, DO_NOT_DISRUPT, DO_NOT_EVICT].into_iter().find(|key| {
        let value = pod.meta.annotations.get(key);
        !pod.is_finished()
            && !record.owns(pod, key)
            && value.is_some_and(|value| protects(key, value))
    })
}

/// The annotation by which a user asks that the node not be scaled down, if there is one.
pub fn annotation_keeping(node: &Node) -> Option<&'static str> {
    ["cluster-autoscaler.kubernetes.io/scale-down-disabled", DO_NOT_DISRUPT].into_iter().find(
        |key| {
            node.meta.annotations.get(key).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
        },
    )
}
