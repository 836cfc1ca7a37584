use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    Kind, Meta, Name, Owner, Timestamp, Uid,
    intern::Pools,
    labels::{KeepKeys, Pairs},
    well_known::{JOB_INDEX_FAILURE_COUNT, SURGE_FINALIZER},
};

/// Annotations that a decision reads. Others can be large, and can hold secrets.
const KEPT_ANNOTATIONS: &[&str] = &[
    JOB_INDEX_FAILURE_COUNT,
    "cluster-autoscaler.kubernetes.io/pod-scale-up-delay",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes",
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "controller.kubernetes.io/pod-deletion-cost",
    "deployment.kubernetes.io/revision",
    "karpenter.sh/do-not-disrupt",
    "karpenter.sh/do-not-evict",
    "kubernetes.io/config.mirror",
    "kubernetes.io/config.source",
    "kubernetes.io/limit-ranger",
    "pv.kubernetes.io/bind-completed",
    "rollout.argoproj.io/revision",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
    "vpaObservedContainers",
    "vpaUpdates",
];
const KEPT_PREFIXES: &[&str] = &["evictwise.io/", "descheduler.alpha.kubernetes.io/"];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    name: Name,
    namespace: Option<Name>,
    uid: Option<Uid>,
    #[serde(default, skip_serializing)]
    resource_version: Name,
    generation: Option<i64>,
    labels: Option<Pairs>,
    #[serde(
        default,
        deserialize_with = "kept_annotations",
        skip_serializing_if = "Pairs::is_empty"
    )]
    annotations: Pairs,
    #[serde(default)]
    owner_references: Vec<Owner>,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    #[serde(default, skip_serializing)]
    finalizers: Vec<Name>,
}

impl Metadata {
    pub fn convert(self, kind: Kind, pools: &mut Pools) -> Meta {
        let namespace = super::non_empty(self.namespace).unwrap_or(Name::new_static("default"));
        Meta {
            namespace: if kind.is_namespaced() {
                pools.texts.name(&namespace)
            } else {
                Name::default()
            },
            labels: pools.labels_of(&self.name, self.labels.unwrap_or_default()),
            name: self.name,
            uid: self.uid.unwrap_or_default(),
            resource_version: self.resource_version,
            generation: self.generation.unwrap_or_default(),
            annotations: pools.labels(&self.annotations),
            owners: pools.owners.share(&self.owner_references),
            created: self.creation_timestamp.into(),
            terminating: self.deletion_timestamp.is_some(),
            has_surge_finalizer: self.finalizers.iter().any(|name| name == SURGE_FINALIZER),
        }
    }
}

fn kept_annotations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Pairs, D::Error> {
    deserializer.deserialize_map(KeepKeys(|key| {
        KEPT_ANNOTATIONS.contains(&key)
            || KEPT_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
    }))
}
