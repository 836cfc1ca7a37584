//! What the spread filter and the spread score share: the constraints, and the pods they count.

use std::sync::Arc;

use evictwise_model::{
    Kind, Name, NodeId, NodeRef, Selector, SpreadConstraint, Topology, Unsatisfiable,
    well_known::{HOSTNAME, ZONE},
};

use crate::{DefaultSpread, context::SchedulingContext};

/// The pod's constraints of one kind, hard or soft.
pub(crate) struct Spread<'a> {
    context: SchedulingContext<'a>,
    pub constraints: Vec<(SpreadConstraint, Arc<Topology>)>,
    /// A node takes part only if it has every constraint's key. The system defaults waive that.
    needs_every_key: bool,
}

impl<'a> Spread<'a> {
    /// `None` if the pod has no such constraints.
    pub fn of(context: SchedulingContext<'a>, kind: Unsatisfiable) -> Option<Self> {
        let own = &context.pod.spec.spread;
        let mut constraints = match &context.profile.default_spread {
            _ if !own.is_empty() => own.to_vec(),
            DefaultSpread::List(defaults) => defaults.clone(),
            DefaultSpread::System => vec![soft(HOSTNAME, 3), soft(ZONE, 5)],
        };
        constraints.retain(|constraint| constraint.when_unsatisfiable == kind);
        if constraints.is_empty() {
            return None;
        }
        if own.is_empty() {
            let selector =
                Some(default_selector(context)).filter(|selector| !selector.is_empty())?;
            constraints.iter_mut().for_each(|each| each.label_selector = Some(selector.clone()));
        }
        let with_topology = constraints.into_iter().map(|constraint| {
            let topology = context.cluster().topology(&constraint.topology_key);
            (constraint, topology)
        });
        Some(Spread {
            context,
            constraints: with_topology.collect(),
            needs_every_key: !own.is_empty()
                || context.profile.default_spread != DefaultSpread::System,
        })
    }

    pub fn takes_part(&self, node: NodeId) -> bool {
        !self.needs_every_key
            || self.constraints.iter().all(|(_, topology)| topology.domain_of(node).is_some())
    }

    /// Whether the node, and the pods on it, count towards a constraint.
    pub fn is_eligible(&self, constraint: &SpreadConstraint, node: NodeRef) -> bool {
        let spec = &self.context.pod.spec;
        self.takes_part(node.id)
            && (!constraint.honors_node_affinity() || spec.selects(&node))
            && (!constraint.honors_taints() || spec.barring_taint(&node).is_none())
    }

    /// The node of each pod that a constraint selects. An empty selector selects none here.
    pub fn selected(&self, constraint: &SpreadConstraint) -> impl Iterator<Item = NodeId> {
        let selector = constraint.label_selector.iter().filter(|selector| !selector.is_empty());
        let SchedulingContext { overlay, pod, .. } = self.context;
        let pods =
            selector.flat_map(move |selector| overlay.pods_matching(&pod.meta.namespace, selector));
        pods.filter(|placed| !placed.terminating).map(|placed| placed.node)
    }

    /// The selected pods on eligible nodes, per domain.
    pub fn counts(&self, constraint: &SpreadConstraint, topology: &Topology) -> Vec<i64> {
        let mut counts = vec![0; topology.values().len()];
        let nodes = self.selected(constraint).filter_map(|id| self.context.cluster().node(id));
        let eligible = nodes.filter(|node| self.is_eligible(constraint, *node));
        for domain in eligible.filter_map(|node| topology.domain_of(node.id)) {
            counts[domain.index()] += 1;
        }
        counts
    }

    /// As [`Spread::counts`], with `None` for a domain that has no eligible node.
    pub fn eligible_counts(
        &self,
        constraint: &SpreadConstraint,
        topology: &Topology,
    ) -> Vec<Option<i64>> {
        let counts = self.counts(constraint, topology);
        let mut eligible = vec![None; counts.len()];
        for node in self.context.cluster().nodes() {
            if let Some(at) = topology.domain_of(node.id).map(|domain| domain.index())
                && eligible[at].is_none()
                && self.is_eligible(constraint, node)
            {
                eligible[at] = Some(counts[at]);
            }
        }
        eligible
    }
}

fn soft(key: &'static str, max_skew: i32) -> SpreadConstraint {
    SpreadConstraint {
        topology_key: Name::new_static(key),
        max_skew,
        when_unsatisfiable: Unsatisfiable::ScheduleAnyway,
        ..SpreadConstraint::default()
    }
}

/// What the pod's Services and its controller all select.
fn default_selector(context: SchedulingContext) -> Selector {
    let (cluster, pod) = (context.cluster(), context.pod);
    let kind = pod.meta.controller().and_then(|owner| owner.builtin());
    let mut selector = match (kind, cluster.controller_of(pod)) {
        (
            Some(Kind::ReplicaSet | Kind::StatefulSet | Kind::ReplicationController),
            Some(controller),
        ) => controller.selector.clone(),
        // The controller cannot be read, so the pod's labels stand in for its selector.
        (Some(Kind::ReplicaSet | Kind::ReplicationController), None) => {
            Selector::from(&pod.meta.labels)
        }
        _ => Selector::default(),
    };
    for (_, service) in cluster.services_for(pod) {
        Selector::from(&service.selector)
            .requirements
            .into_iter()
            .for_each(|each| selector.require(each));
    }
    selector
}
