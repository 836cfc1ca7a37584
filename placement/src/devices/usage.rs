//! Which devices are in use.
//!
//! This is derived from the pods, so that it follows every what-if change to them: a claim whose
//! pods are gone counts as deallocated, and a pod that has a node but has reserved no claim is
//! assumed to have taken the first devices that suit it there.

use evictwise_model::{
    Cluster, Consumer, DeviceNodes, Name, Node, NodeId, Pod, PodId, PoolId, ResourceClaim,
};
use foldhash::{HashMap, HashSet};

use super::{
    allocate::{Allocated, allocate},
    needs::{Needs, Unmet},
};
use crate::{Doubt, Rejection};

#[derive(Default)]
pub(crate) struct DeviceUsage {
    /// A pod that no longer holds its claims, though the cluster has it.
    released: Option<PodId>,
    in_use: HashMap<PoolId, HashSet<Name>>,
    /// The claims that assumed pods have allocated, by namespace and name.
    assumed_claims: HashMap<(Name, Name), Vec<DeviceNodes>>,
    /// Nodes on which an assumed pod does not fit, or takes devices that are not known.
    unusable_nodes: HashMap<Name, Option<Doubt>>,
}

impl DeviceUsage {
    /// `placed_ahead` are pending pods that get these nodes first.
    pub fn new(
        cluster: &Cluster,
        released: Option<PodId>,
        placed_ahead: &[(&Pod, NodeId)],
    ) -> Self {
        let mut usage = DeviceUsage { released, ..DeviceUsage::default() };
        let mut reserving = HashSet::default();
        for (namespace, claim) in cluster.resource_claims().with_namespaces() {
            if let Some(allocation) = &claim.allocation
                && usage.stays_allocated(cluster, namespace, claim)
            {
                allocation.devices.iter().for_each(|(pool, device)| usage.take(pool, device));
                let consumers = claim.reserved_for.iter();
                reserving
                    .extend(consumers.filter_map(|each| usage.pod_of(cluster, namespace, each)));
            }
        }
        let mut assumed: Vec<(&Pod, NodeId)> = (cluster.pods_with_resource_claims())
            .filter(|pod| Some(pod.id) != released && !reserving.contains(&pod.id))
            .filter_map(|pod| Some((pod.pod, pod.occupies()?)))
            .collect();
        assumed.sort_by_key(|(pod, _)| (pod.meta.created, &pod.meta.namespace, &pod.meta.name));
        for (pod, node) in assumed.iter().chain(placed_ahead) {
            cluster.node(*node).into_iter().for_each(|node| usage.assume(cluster, pod, &node));
        }
        usage
    }

    pub fn needs<'a>(&self, cluster: &'a Cluster, pod: &'a Pod) -> Result<Needs<'a>, Unmet> {
        let namespace = &pod.meta.namespace;
        Needs::of(cluster, pod, |name, claim| match &claim.allocation {
            Some(allocation) if self.stays_allocated(cluster, namespace, claim) => {
                Some(vec![allocation.nodes.clone()])
            }
            _ => self.assumed_claims.get(&(namespace.clone(), name.clone())).cloned(),
        })
    }

    pub fn check(&self, cluster: &Cluster, needs: &Needs, node: &Node) -> Result<(), Unmet> {
        self.allocate(cluster, needs, node)?;
        match (needs.requests.first(), self.unusable_nodes.get(&node.meta.name)) {
            (Some(_), Some(Some(doubt))) => Err(Unmet::Unknown(doubt.clone())),
            (Some(request), Some(None)) => {
                Err(Unmet::Rejected(Rejection::NoDevices { claim: request.name.clone() }))
            }
            _ => Ok(()),
        }
    }

    fn allocate<'a>(
        &self,
        cluster: &'a Cluster,
        needs: &Needs<'a>,
        node: &Node,
    ) -> Result<Vec<Allocated<'a>>, Unmet> {
        allocate(cluster, needs, node, |pool, device| {
            self.in_use.get(pool).is_some_and(|devices| devices.contains(device))
        })
    }

    fn assume(&mut self, cluster: &Cluster, pod: &Pod, node: &Node) {
        let node_name = node.meta.name.clone();
        match self.needs(cluster, pod).and_then(|needs| self.allocate(cluster, &needs, node)) {
            Ok(devices) => {
                for Allocated { claim, slice, device } in devices {
                    self.take(&slice.pool, &device.name);
                    if let Some(claim) = claim {
                        let key = (pod.meta.namespace.clone(), claim.clone());
                        self.assumed_claims.entry(key).or_default().push(slice.nodes.clone());
                    }
                }
            }
            Err(Unmet::Unknown(doubt)) => _ = self.unusable_nodes.insert(node_name, Some(doubt)),
            // Assumed pods are served in another order than the one in which they were found to fit.
            Err(Unmet::Rejected(Rejection::NoDevices { .. })) => {
                self.unusable_nodes.entry(node_name).or_default();
            }
            Err(Unmet::Rejected(_)) => {}
        }
    }

    fn take(&mut self, pool: &PoolId, device: &Name) {
        self.in_use.entry(pool.clone()).or_default().insert(device.clone());
    }

    /// A claim is deallocated when the last of its pods has gone or finished.
    fn stays_allocated(&self, cluster: &Cluster, namespace: &str, claim: &ResourceClaim) -> bool {
        claim.reserved_for.is_empty()
            || claim.reserved_for.iter().any(|consumer| {
                consumer.resource != "pods" || self.pod_of(cluster, namespace, consumer).is_some()
            })
    }

    fn pod_of(&self, cluster: &Cluster, namespace: &str, consumer: &Consumer) -> Option<PodId> {
        let pod = cluster.pod_named(namespace, &consumer.name)?;
        (pod.meta.uid == consumer.uid && !pod.is_finished() && Some(pod.id) != self.released)
            .then_some(pod.id)
    }
}
