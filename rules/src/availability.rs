//! How many of a workload's pods can be relied on to keep serving.

use evictwise_model::{Cluster, Controller, Kind, Pod, Rollout, Uid, Workload};

use crate::argo_rollouts;

/// A workload's Ready pods, seen from one of its pods that is to go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Availability {
    /// The replicas that it asks for or, where that cannot be read, those that it has.
    pub desired: u32,
    pub ready: u32,
    /// Other Ready pods whose eviction has been allowed already.
    pub cleared: u32,
    /// Other Ready pods that will go with their node.
    pub doomed: u32,
    /// Ready pods that a scale-down or a rollout may delete at any moment.
    pub retiring: u32,
    /// What is left at worst once this pod has gone too.
    pub remaining: u32,
}

impl Availability {
    /// `pod` and `owner` take the place of the cluster's copies, which may be older.
    pub(crate) fn count(
        cluster: &Cluster,
        workload: &Workload,
        owner: Option<&Controller>,
        pod: &Pod,
        cleared: &[Uid],
        is_doomed: impl Fn(&Pod) -> bool,
    ) -> Self {
        let mut members = cluster.pods_of(workload);
        let serving = argo_rollouts::serving_replica_set(cluster, workload, pod);
        if serving.is_some() {
            members.retain(|each| each.meta.controller() == pod.meta.controller());
        }
        let siblings =
            members.iter().map(|each| each.pod).filter(|each| each.meta.name != pod.meta.name);
        let active: Vec<&Pod> = siblings.chain([pod]).filter(|each| each.is_active()).collect();
        let ready = || active.iter().copied().filter(|each| each.is_ready());
        let wanted =
            || ready().filter(|each| !owner.is_some_and(|owner| owner.is_scaled_away(each)));

        // A pod that hangs directly off its Deployment is beyond the reach of any ReplicaSet.
        let is_released = |pod: &Pod| {
            pod.meta.controller().is_some_and(|owner| owner.builtin() == Some(Kind::Deployment))
        };
        let (released, managed): (Vec<&Pod>, Vec<&Pod>) =
            wanted().partition(|each| is_released(each));
        let surplus = replica_set_surplus(cluster, workload, &managed)
            .max(owner.map_or(0, |owner| owner_surplus(cluster, workload, owner, count(&managed))));
        let lasting = count(&managed).saturating_sub(surplus) + count(&released);

        // The surplus and the evictions may hit different pods, so both are taken off in full.
        let is_self = |each: &Pod| each.meta.name == pod.meta.name;
        let is_cleared = |each: &Pod| cleared.contains(&each.meta.uid);
        let others = || wanted().filter(|each| !is_self(each));
        let cleared = count(others().filter(|each| is_cleared(each)));
        let doomed = count(others().filter(|each| !is_cleared(each) && is_doomed(each)));
        let desired = owner.or(serving).map(|owner| owner.replicas);
        let desired = desired.or_else(|| cluster.desired_replicas(workload));
        Self {
            desired: desired.unwrap_or(count(&active)),
            ready: count(ready()),
            cleared,
            doomed,
            retiring: count(ready()) - lasting,
            remaining: lasting
                .saturating_sub(cleared + doomed + count(wanted().filter(|each| is_self(each)))),
        }
    }
}

fn count(items: impl IntoIterator) -> u32 {
    u32::try_from(items.into_iter().count()).unwrap_or(u32::MAX)
}

fn replica_set_surplus(cluster: &Cluster, workload: &Workload, ready: &[&Pod]) -> u32 {
    let surplus = |set: &Controller| {
        let owners = ready.iter().filter_map(|pod| pod.meta.controller());
        count(owners.filter(|owner| owner.name == set.meta.name)).saturating_sub(set.replicas)
    };
    cluster.replica_sets_of(workload).map(surplus).sum()
}

fn owner_surplus(cluster: &Cluster, workload: &Workload, owner: &Controller, ready: u32) -> u32 {
    let kept = owner.replicas.saturating_sub(rollout_allowance(cluster, workload, owner));
    // The controller picks its victims from its own view, which its status shows. That view can
    // still hold a pod that has been evicted since.
    let in_its_view = match owner.kind {
        // The pods that its scale-down takes are known, and left out already.
        Kind::StatefulSet => owner.status.ready_replicas.min(owner.replicas),
        _ => owner.status.ready_replicas,
    };
    ready.max(in_its_view).saturating_sub(kept)
}

/// How far below its replicas a rollout that is under way, or may be about to start, takes it.
pub(crate) fn rollout_allowance(cluster: &Cluster, workload: &Workload, owner: &Controller) -> u32 {
    let allowance = match owner.rollout {
        _ if !cluster.is_rolling_out(workload, Some(owner)) => 0,
        Rollout::OnDelete => 0,
        Rollout::Recreate => u64::from(owner.replicas),
        Rollout::Ordered { max_unavailable, .. } => max_unavailable.floor_of(owner.replicas).max(1),
        Rollout::Rolling { max_surge, max_unavailable } => {
            let cannot_surge = max_surge.ceil_of(owner.replicas) == 0;
            max_unavailable.floor_of(owner.replicas).max(cannot_surge.into())
        }
    };
    u32::try_from(allowance).unwrap_or(u32::MAX)
}
