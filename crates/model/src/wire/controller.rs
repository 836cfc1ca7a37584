use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{ApiObject, Named, is, job, meta::Metadata, pod_spec};
use crate::{
    ControllerStatus, IntOrPercent, Kind, Labels, Name, Object, Rollout, Selector, intern::Pools,
    labels::Pairs,
};

/// The fields of all five kinds; they differ in type only in the selector.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "S: Deserialize<'de> + Default"))]
pub(super) struct Controller<S = Selector> {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec<S>,
    #[serde(default)]
    status: Status,
}

pub(super) type ReplicationController = Controller<LabelMap>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct LabelMap(Labels);

impl From<LabelMap> for Selector {
    fn from(map: LabelMap) -> Self {
        Selector::from(&map.0)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<S> {
    replicas: Option<u32>,
    parallelism: Option<u32>,
    selector: S,
    template: Template,
    strategy: Option<Strategy>,
    update_strategy: Option<Strategy>,
    paused: Option<bool>,
    suspend: Option<bool>,
    min_ready_seconds: Option<u32>,
    ordinals: Option<Ordinals>,
    pod_management_policy: Option<Name>,
    volume_claim_templates: Vec<ClaimTemplate>,
    pod_replacement_policy: Option<Name>,
    pod_failure_policy: Option<job::FailurePolicy>,
    backoff_limit: Option<u32>,
    backoff_limit_per_index: Option<u32>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Template {
    metadata: TemplateMetadata,
    spec: pod_spec::Spec,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct TemplateMetadata {
    labels: Pairs,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: Option<Name>,
    rolling_update: RollingUpdate,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<IntOrPercent>,
    max_unavailable: Option<IntOrPercent>,
    partition: Option<u32>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ClaimTemplate {
    metadata: Named,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    replicas: u32,
    updated_replicas: u32,
    ready_replicas: u32,
    available_replicas: u32,
    current_revision: Option<Name>,
    update_revision: Option<Name>,
    failed: Option<u32>,
    uncounted_terminated_pods: Option<job::Uncounted>,
    conditions: Vec<Condition>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Name,
    status: Name,
    /// Free text, which a snapshot leaves out.
    #[serde(skip_serializing)]
    message: Name,
}

impl<S: Serialize + DeserializeOwned + Default + Into<Selector>> ApiObject for Controller<S> {
    fn convert(self, kind: Kind, pools: &mut Pools) -> Object {
        let failure_policy = self.spec.pod_failure_policy.as_ref();
        let on_eviction = failure_policy.and_then(job::FailurePolicy::action_on_eviction);
        let counts_evictions = kind == Kind::Job && on_eviction != Some("Ignore");
        let retries_left = match on_eviction {
            Some("FailJob" | "FailIndex") => Some(0),
            _ => self.retries_left(),
        };
        let spec = self.spec;
        let replaces_after_exit = kind == Kind::StatefulSet
            || is(&spec.pod_replacement_policy, "Failed")
            || spec.pod_failure_policy.is_some();
        let claim_templates = spec.volume_claim_templates.iter();
        Object::Controller(Box::new(crate::Controller {
            kind,
            meta: self.metadata.convert(kind, pools),
            replicas: spec.replicas.or(spec.parallelism).unwrap_or(1),
            selector: spec.selector.into(),
            template: crate::Template {
                labels: pools.labels(&spec.template.metadata.labels),
                node_name: spec.template.spec.node_name(pools),
                spec: spec.template.spec.convert(None, pools),
            },
            rollout: spec.strategy.or(spec.update_strategy).unwrap_or_default().convert(kind),
            paused: spec.paused.or(spec.suspend).unwrap_or_default(),
            min_ready_seconds: spec.min_ready_seconds.unwrap_or_default(),
            first_ordinal: spec.ordinals.unwrap_or_default().start,
            creates_in_order: kind == Kind::StatefulSet
                && !is(&spec.pod_management_policy, "Parallel"),
            claim_templates: claim_templates.map(|claim| claim.metadata.name.clone()).collect(),
            replaces_after_exit,
            retries_left: retries_left.filter(|_| counts_evictions),
            retries_per_index: spec.backoff_limit_per_index.filter(|_| counts_evictions),
            status: self.status.convert(),
        }))
    }
}

impl<S> Controller<S> {
    fn retries_left(&self) -> Option<u32> {
        let Self { spec, status, .. } = self;
        let default = spec.backoff_limit_per_index.is_none().then_some(job::DEFAULT_BACKOFF_LIMIT);
        let uncounted =
            status.uncounted_terminated_pods.as_ref().map_or(0, |pods| pods.failed.len());
        let left =
            spec.backoff_limit.or(default)?.saturating_sub(status.failed.unwrap_or_default());
        Some(left.saturating_sub(uncounted.try_into().unwrap_or(u32::MAX)))
    }
}

impl Strategy {
    fn convert(self, kind: Kind) -> Rollout {
        let rolling = self.rolling_update;
        match (kind, self.r#type.as_deref()) {
            (_, Some("Recreate")) => Rollout::Recreate,
            (Kind::Deployment, _) => Rollout::Rolling {
                max_surge: rolling.max_surge.unwrap_or(IntOrPercent::Percent(25)),
                max_unavailable: rolling.max_unavailable.unwrap_or(IntOrPercent::Percent(25)),
            },
            (Kind::StatefulSet, None | Some("RollingUpdate")) => Rollout::Ordered {
                partition: rolling.partition.unwrap_or_default(),
                max_unavailable: rolling.max_unavailable.unwrap_or(IntOrPercent::Count(1)),
            },
            _ => Rollout::OnDelete,
        }
    }
}

impl Status {
    fn convert(self) -> ControllerStatus {
        let mut conditions = self.conditions.into_iter();
        let failure =
            conditions.find(|each| each.r#type == "ReplicaFailure" && each.status == "True");
        ControllerStatus {
            observed_generation: self.observed_generation,
            replicas: self.replicas,
            updated_replicas: self.updated_replicas,
            ready_replicas: self.ready_replicas,
            available_replicas: self.available_replicas,
            current_revision: self.current_revision.unwrap_or_default(),
            update_revision: self.update_revision.unwrap_or_default(),
            replica_failure: failure.map(|condition| condition.message),
        }
    }
}
