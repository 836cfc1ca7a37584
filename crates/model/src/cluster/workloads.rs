//! Controllers, and which pods make up a workload.

use foldhash::HashMap;

use super::{Cluster, PodId, PodRef, Scale, Table, table::Lists};
use crate::{
    Controller, Kind, Name, Pod, Rollout, Uid, Workload,
    well_known::{JOB_INDEX_FAILURE_COUNT, TEMPLATE_HASH},
};

#[derive(Debug, Default)]
pub(super) struct Controllers {
    pub tables: HashMap<Kind, Table<Controller>>,
    replica_sets: Lists<Workload, Name>,
    /// The workloads of one replica, by namespace and [`Controller::instance_signature`].
    pub instances: Lists<(Name, Name), (Kind, Name)>,
}

/// Pods that have the same controller, template hash and phase, and agree in being Ready and terminating.
#[derive(Clone, Copy, Debug)]
pub struct AlikePods<'a> {
    /// Any one of them.
    pub example: &'a Pod,
    pub ids: &'a [PodId],
}

impl AlikePods<'_> {
    /// For a pod of the same cluster.
    pub fn includes(&self, pod: PodRef) -> bool {
        self.example.meta.namespace == pod.meta.namespace && are_alike(self.example, &pod)
    }
}

pub(super) fn are_alike(one: &Pod, other: &Pod) -> bool {
    let state = |pod: &Pod| (pod.status.phase, pod.status.ready, pod.meta.terminating);
    state(one) == state(other)
        && one.meta.controller() == other.meta.controller()
        && one.meta.labels.get(TEMPLATE_HASH) == other.meta.labels.get(TEMPLATE_HASH)
}

/// The owner of a ReplicaSet.
fn parent(controller: &Controller) -> Option<Workload> {
    let owner = controller.meta.controller().filter(|_| controller.kind == Kind::ReplicaSet)?;
    Some(Workload::of_owner(&controller.meta.namespace, owner))
}

impl Controllers {
    pub fn put(&mut self, controller: Controller) {
        let namespace = controller.meta.namespace.clone();
        let name = controller.meta.name.clone();
        self.remove(controller.kind, &namespace, &name);
        if let Some(parent) = parent(&controller) {
            self.replica_sets.add(parent, name.clone());
        }
        if let Some(signature) = controller.instance_signature() {
            self.instances.add((namespace.clone(), signature), (controller.kind, name.clone()));
        }
        self.tables.entry(controller.kind).or_default().insert(&namespace, &name, controller);
    }

    pub fn remove(&mut self, kind: Kind, namespace: &str, name: &str) {
        let removed = self.tables.get_mut(&kind).and_then(|table| table.remove(namespace, name));
        if let Some(parent) = removed.as_ref().and_then(parent) {
            self.replica_sets.remove(&parent, &name.into());
        }
        if let Some(signature) = removed.as_ref().and_then(Controller::instance_signature) {
            self.instances.remove(&(namespace.into(), signature), &(kind, name.into()));
        }
    }
}

impl Cluster {
    pub fn controller(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Controller> {
        self.controllers.tables.get(&kind)?.get(namespace, name)
    }

    pub fn controllers(&self, kind: Kind) -> impl Iterator<Item = &Controller> {
        let table = self.controllers.tables.get(&kind);
        table.into_iter().flat_map(Table::iter).map(|(_, controller)| controller)
    }

    /// The object that directly controls the pod, not a later one of the same name.
    pub fn controller_of(&self, pod: &Pod) -> Option<&Controller> {
        let owner = pod.meta.controller()?;
        let controller = self.controller(owner.builtin()?, &pod.meta.namespace, &owner.name)?;
        let is_stated = |uid: &Uid| !uid.is_empty();
        let differs = controller.meta.uid != owner.uid;
        (!(differs && is_stated(&owner.uid) && is_stated(&controller.meta.uid)))
            .then_some(controller)
    }

    /// Whether the pod's Job would count its eviction as one failure too many. A failed index
    /// fails its Job too, once the others have ended.
    pub fn eviction_fails_job(&self, pod: &Pod) -> bool {
        let Some(job) = self.controller_of(pod).filter(|_| pod.is_active()) else { return false };
        let failures_of_index = || {
            let count = pod.meta.annotations.get(JOB_INDEX_FAILURE_COUNT);
            count.and_then(|count| count.parse().ok()).unwrap_or(0)
        };
        job.retries_left == Some(0)
            || job.retries_per_index.is_some_and(|retries| retries <= failures_of_index())
    }

    /// The owner of the pod's ReplicaSet, or else the pod's direct controller.
    ///
    /// Where the ReplicaSet cannot be read, its name and the pod's template hash identify the
    /// Deployment.
    pub fn workload_of(&self, pod: &Pod) -> Option<Workload> {
        let namespace = &pod.meta.namespace;
        let owner = pod.meta.controller()?;
        let inferred = || {
            let hash = pod.meta.labels.get(TEMPLATE_HASH)?;
            let name = owner.name.strip_suffix(hash.as_str())?.strip_suffix('-')?;
            Some(Workload::new(Kind::Deployment, namespace, name))
        };
        let above = match owner.builtin() {
            Some(kind @ Kind::ReplicaSet) => {
                self.controller(kind, namespace, &owner.name).map_or_else(inferred, parent)
            }
            _ => None,
        };
        Some(above.unwrap_or_else(|| Workload::of_owner(namespace, owner)))
    }

    /// Tells the pod's workload from an earlier one of the same name. None where it cannot be read.
    pub fn workload_uid<'a>(&'a self, pod: &'a Pod) -> Option<&'a Uid> {
        let owner = pod.meta.controller()?;
        let top = match owner.builtin() {
            Some(Kind::ReplicaSet) => self.controller_of(pod)?.meta.controller().unwrap_or(owner),
            _ => owner,
        };
        Some(&top.uid).filter(|uid| !uid.is_empty())
    }

    /// Whether the workload is replacing pods with those of another template, or may be about to.
    /// `owner` is the workload's own object, which may be newer than the cluster's.
    pub fn is_rolling_out(&self, workload: &Workload, owner: Option<&Controller>) -> bool {
        let runs_two_templates =
            || self.replica_sets_of(workload).filter(|set| set.replicas > 0).count() > 1;
        let Some(owner) = owner else { return runs_two_templates() };
        // A StatefulSet's status also counts terminating pods, and those below its partition.
        let has_outdated_pods = || {
            let is_outdated = |pod: &PodRef| pod.is_active() && owner.is_outdated(pod);
            owner.status.replicas > owner.status.updated_replicas
                && (owner.kind != Kind::StatefulSet
                    || self.pods_of(workload).iter().any(is_outdated))
        };
        owner.rollout != Rollout::OnDelete
            && !owner.paused
            && (owner.is_unobserved() || runs_two_templates() || has_outdated_pods())
    }

    /// The workload's own object, if it is of a kind that the model holds.
    pub fn workload(&self, workload: &Workload) -> Option<&Controller> {
        self.controller(workload.builtin()?, &workload.namespace, &workload.name)
    }

    /// The ReplicaSets that the workload owns, in no particular order.
    pub fn replica_sets_of<'a>(
        &'a self,
        workload: &'a Workload,
    ) -> impl Iterator<Item = &'a Controller> {
        let names = self.controllers.replica_sets.get(workload).iter();
        names.filter_map(|name| self.controller(Kind::ReplicaSet, &workload.namespace, name))
    }

    /// The number of replicas that the workload wants, where that can be read.
    pub fn desired_replicas(&self, workload: &Workload) -> Option<u32> {
        if let Some(controller) = self.workload(workload) {
            return Some(controller.replicas);
        }
        let of_replica_sets = self.replica_sets_of(workload).map(|set| set.replicas);
        of_replica_sets.reduce(u32::saturating_add).or_else(|| {
            match self.custom_size(workload).scale {
                Scale::Replicas(replicas) => Some(replicas),
                Scale::Unknown | Scale::Absent => None,
            }
        })
    }

    /// Every pod of the workload, whatever its state, in no particular order.
    pub fn pods_of(&self, workload: &Workload) -> Vec<PodRef<'_>> {
        self.alike_pods_of(workload).iter().flat_map(|group| self.resolve(group.ids)).collect()
    }

    /// The same in a few groups, which can be counted without reading each pod.
    pub fn alike_pods_of(&self, workload: &Workload) -> Vec<AlikePods<'_>> {
        let Some(index) = self.pods.namespaces.get(&workload.namespace) else { return Vec::new() };
        let mut controllers: Vec<&Name> = index.controllers_named_after(&workload.name).collect();
        controllers.extend(self.controllers.replica_sets.get(workload));
        controllers.push(&workload.name);
        controllers.sort_unstable();
        controllers.dedup();

        let groups = controllers.into_iter().flat_map(|name| index.controlled_by(name));
        let groups =
            groups.filter_map(|ids| Some(AlikePods { example: self.pod(*ids.first()?)?.pod, ids }));
        groups.filter(|group| self.workload_of(group.example).as_ref() == Some(workload)).collect()
    }

    /// Those of the pods whose node is missing or [may be doomed](crate::Node::may_be_doomed).
    pub fn on_possibly_doomed_nodes<'a>(&'a self, groups: &[AlikePods<'a>]) -> Vec<PodRef<'a>> {
        const USUAL_PODS_PER_NODE: usize = 30;
        let possibly_doomed = &self.nodes.possibly_doomed;
        if groups.iter().map(|group| group.ids.len()).sum::<usize>()
            > possibly_doomed.len() * USUAL_PODS_PER_NODE
        {
            let pods = possibly_doomed.iter().flat_map(|node| self.pods_on(*node));
            pods.filter(|pod| groups.iter().any(|group| group.includes(*pod))).collect()
        } else {
            let pods = groups.iter().flat_map(|group| self.resolve(group.ids));
            pods.filter(|pod| pod.node.is_some_and(|node| possibly_doomed.contains(&node)))
                .collect()
        }
    }
}
