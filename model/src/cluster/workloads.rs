//! Controllers, and which pods make up a workload.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Cluster, PodRef, Table, table::Lists};
use crate::{Controller, Kind, Name, Pod, Rollout, Uid, Workload, well_known::TEMPLATE_HASH};

#[derive(Debug, Default)]
pub(super) struct Controllers {
    pub tables: HashMap<Kind, Table<Box<Controller>>>,
    replica_sets: Lists<Workload, Name>,
}

/// The owner of a ReplicaSet.
fn parent(controller: &Controller) -> Option<Workload> {
    let owner = controller.meta.controller().filter(|_| controller.kind == Kind::ReplicaSet)?;
    Some(Workload::of_owner(&controller.meta.namespace, owner))
}

impl Controllers {
    pub fn put(&mut self, controller: Box<Controller>) {
        let (namespace, name) = (controller.meta.namespace.clone(), controller.meta.name.clone());
        self.remove(controller.kind, &namespace, &name);
        if let Some(parent) = parent(&controller) {
            self.replica_sets.add(parent, name.clone());
        }
        self.tables.entry(controller.kind).or_default().insert(&namespace, &name, controller);
    }

    pub fn remove(&mut self, kind: Kind, namespace: &str, name: &str) {
        let removed = self.tables.get_mut(&kind).and_then(|table| table.remove(namespace, name));
        if let Some(parent) = removed.as_deref().and_then(parent) {
            self.replica_sets.remove(&parent, &name.into());
        }
    }
}

impl Cluster {
    pub fn controller(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Controller> {
        self.controllers.tables.get(&kind)?.get(namespace, name).map(Box::as_ref)
    }

    pub fn controllers(&self, kind: Kind) -> impl Iterator<Item = &Controller> {
        let table = self.controllers.tables.get(&kind);
        table.into_iter().flat_map(Table::iter).map(|(_, controller)| controller.as_ref())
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

    /// Whether the pod's Job would count its eviction as one failure too many, and give up.
    pub fn eviction_fails_job(&self, pod: &Pod) -> bool {
        pod.is_active() && self.controller_of(pod).is_some_and(|job| job.retries_left == Some(0))
    }

    /// The owner of the pod's ReplicaSet, or else the pod's direct controller.
    ///
    /// Where the ReplicaSet cannot be read, its name and the pod's template hash identify the
    /// Deployment.
    pub fn workload_of(&self, pod: &Pod) -> Option<Workload> {
        let (namespace, owner) = (&pod.meta.namespace, pod.meta.controller()?);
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
        match self.workload(workload) {
            Some(controller) => Some(controller.replicas),
            None => {
                self.replica_sets_of(workload).map(|set| set.replicas).reduce(u32::saturating_add)
            }
        }
    }

    /// Every pod of the workload, whatever its state, in no particular order.
    pub fn pods_of(&self, workload: &Workload) -> Vec<PodRef<'_>> {
        let Some(index) = self.pods.namespaces.get(&workload.namespace) else { return Vec::new() };
        let mut controllers: Vec<&Name> = index.controllers_named_after(&workload.name).collect();
        controllers.extend(self.controllers.replica_sets.get(workload));
        controllers.push(&workload.name);
        controllers.sort_unstable();
        controllers.dedup();

        // Siblings share their owners and labels, so the answer for the previous pod is reused.
        let mut last: Option<(&Pod, bool)> = None;
        let pods = controllers.into_iter().flat_map(|name| self.resolve(index.controlled_by(name)));
        pods.filter(|pod| {
            let known = last.filter(|(seen, _)| {
                let (labels, other) = (&seen.meta.labels, &pod.meta.labels);
                Arc::ptr_eq(&seen.meta.owners, &pod.meta.owners)
                    && (Arc::ptr_eq(&labels.0, &other.0)
                        || labels.get(TEMPLATE_HASH) == other.get(TEMPLATE_HASH))
            });
            let belongs = known
                .map_or_else(|| self.workload_of(pod).as_ref() == Some(workload), |known| known.1);
            last = Some((pod.pod, belongs));
            belongs
        })
        .collect()
    }
}
