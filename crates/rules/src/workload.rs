//! Which pods count as one workload, how large that is, and whether the guard covers it.

use evictwise_model::{Controller, CustomSize, Name, Pod, Scale, Uid, Workload};

use crate::{Availability, Case, Exemption, NodeState};

impl<'a> Case<'a> {
    /// With more news of a workload of a custom kind: its scale as just read, and the pods that the
    /// ledger says it lately had.
    #[must_use]
    pub fn with_custom_size(mut self, news: CustomSize) -> Self {
        if let Some(size) = &mut self.custom_size {
            size.pods = size.pods.max(news.pods);
            if news.scale != Scale::Unknown {
                size.scale = news.scale;
            }
        }
        self
    }

    /// Why the pod's kind of workload passes unguarded, if it does.
    pub(crate) fn kind_exemption(&self) -> Option<Exemption> {
        if self.settings.covered {
            return None;
        }
        let is_in_core_group = self.workload.as_ref().is_some_and(|it| it.group.is_empty());
        match self.custom_size {
            _ if self.pod.spec.runs_once => Some(Exemption::RunsOnce),
            // A Job, or a pod that another pod controls, runs once too, whatever the input says.
            None => Some(Exemption::RunsOnce),
            Some(_) if is_in_core_group => Some(Exemption::RunsOnce),
            Some(CustomSize { scale: Scale::Replicas(_), .. } | CustomSize { pods: 2.., .. }) => {
                None
            }
            Some(_) => Some(Exemption::OnePodPerObject),
        }
    }

    /// The replicas that the pod's own workload asks for, where that is known.
    pub(crate) fn desired_replicas(&self) -> Option<u32> {
        match (self.owner, self.custom_size) {
            (Some(owner), _) => Some(owner.replicas),
            // The pod itself may be newer than the cluster.
            (None, Some(size)) => Some(CustomSize { pods: size.pods.max(1), ..size }.desired()),
            (None, None) => self.cluster.desired_replicas(self.workload.as_ref()?),
        }
    }

    /// The Ready pods that the floor applies to. All counts are zero for a pod that has no workload.
    pub fn availability(&self, cleared: &[Uid]) -> Availability {
        match self.counts_fellow_instances() {
            true => self.availability_of_all_instances(cleared),
            false => self.own_availability(cleared),
        }
    }

    /// Those of the pod's own workload alone.
    pub(crate) fn own_availability(&self, cleared: &[Uid]) -> Availability {
        let Some(workload) = &self.workload else { return Availability::default() };
        let mut pods = self.count(workload, self.owner, self.pod, cleared);
        if let Some(desired) = self.desired_replicas().filter(|_| self.custom_size.is_some()) {
            // Its controller may be about to delete any of the pods beyond its scale.
            pods.ready_surplus = pods.ready.saturating_sub(desired);
            pods.remaining = pods.remaining.saturating_sub(pods.ready_surplus);
            pods.desired = desired;
        }
        pods
    }

    /// Those of the pod's own workload, and one at most for each of its fellow instances.
    fn availability_of_all_instances(&self, cleared: &[Uid]) -> Availability {
        let mut all = self.own_availability(cleared);
        // Counting takes a pod that is to go, and none of a fellow's is.
        let mut absent = self.pod.clone();
        absent.meta.terminating = true;
        for fellow in self.fellow_instances() {
            let pods = self.count(fellow, self.cluster.workload(fellow), &absent, cleared);
            all.fellow_instances += 1;
            all.desired += 1;
            all.ready += pods.ready.min(1);
            if pods.remaining > 0 {
                all.remaining += 1;
            } else if pods.cleared > 0 {
                all.cleared += 1;
            } else if pods.doomed > 0 {
                all.doomed += 1;
            } else {
                all.ready_surplus += pods.ready.min(1);
            }
        }
        all
    }

    /// Whether the statuses of its fellow instances show enough of them Ready. That needs no count
    /// of their pods, of which a storage cluster can have a thousand.
    pub(crate) fn reports_spare_instance(&self) -> bool {
        let fellows = self.fellow_instances();
        let controllers = fellows.iter().filter_map(|fellow| self.cluster.workload(fellow));
        let ready = controllers.filter(|fellow| fellow.status.ready_replicas > 0).count();
        let desired = fellows.len() as u32 + 1;
        ready > 0 && ready as u32 >= self.settings.floor(desired).must_remain(desired)
    }

    pub fn has_fellow_instances(&self) -> bool {
        !self.fellow_instances().is_empty()
    }

    /// Whether other instances make up for the pod. They do only where it cannot be surged.
    pub fn counts_fellow_instances(&self) -> bool {
        self.owner.is_some_and(|owner| owner.replicas == 1)
            && self.has_fellow_instances()
            && (self.has_surge_failed || self.standing_surge_obstacle().is_some())
    }

    /// The name of the ledger's record that the pod shares with its fellow instances, if it has any.
    /// It follows from the containers alone, so that all of them agree on it while budgets change.
    pub fn instances_record(&self) -> Option<Workload> {
        let owner = self.owner.filter(|_| self.has_fellow_instances())?;
        Some(Workload {
            namespace: owner.meta.namespace.clone(),
            name: owner.instance_signature()?,
            kind: Name::new_static("Instances"),
            group: Name::new_static("evictwise.io"),
        })
    }

    /// The pod's workload, and those of the instances that make up for it.
    pub(crate) fn counted_workloads(&self) -> Vec<Workload> {
        let mut workloads = Vec::from_iter(self.workload.clone());
        if self.counts_fellow_instances() {
            workloads.extend_from_slice(self.fellow_instances());
        }
        workloads
    }

    fn fellow_instances(&self) -> &[Workload] {
        self.fellow_instances.get_or_init(|| {
            let fellows = self.owner.into_iter().flat_map(|it| self.cluster.fellow_instances(it));
            fellows.map(workload_of).collect()
        })
    }

    fn count(
        &self,
        workload: &Workload,
        owner: Option<&Controller>,
        pod: &Pod,
        cleared: &[Uid],
    ) -> Availability {
        // A doomed pod gains nothing by waiting for another: the sooner it is replaced, the better.
        let is_doomed = |sibling: &Pod| {
            self.node_state != NodeState::Doomed
                && NodeState::of_node_of(sibling, self.cluster, self.config) == NodeState::Doomed
        };
        Availability::count(self.cluster, workload, owner, pod, cleared, is_doomed)
    }
}

fn workload_of(controller: &Controller) -> Workload {
    Workload::new(controller.kind, &controller.meta.namespace, &controller.meta.name)
}
