//! Consolidate: keep the cheapest nodes of a pool that can hold its pods, and free the others.

use evictwise_model::{Name, NodeRef, PodRef, Resources, Selector, Timestamp};
use evictwise_rules::autoscalers;

use super::report::{Consolidation, KeptNode};
use super::{
    Context, Findings, Group, Proposal, Scene, Strategy, node_affinity, pod_affinity, spread,
};
use crate::policy::{
    ConsolidateArgs, NodeAffinityArgs, NodeAffinityType, NodeTaintsArgs, PreferredPodAffinityArgs,
    SpreadKind, StrategyArgs, Thresholds, TopologySpreadArgs, UsageSource,
};
use crate::search::{
    Bounds, ExposureCheck, Freeing, Goal, KeepReason, Layout, NodeCost, NodeIndex, Rules,
    free_nodes, node_costs,
};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

pub(super) struct Consolidate {
    args: ConsolidateArgs,
    /// The strategies that would object to a broken preference, enabled or not.
    preferences: Vec<Box<dyn Strategy>>,
    exposure: ExposureCheck,
}

impl Strategy for Consolidate {
    fn prepare(&mut self, scene: Scene) -> Result<(), String> {
        self.exposure.begin_for_stored_groups(scene.cluster);
        self.preferences.iter_mut().try_for_each(|strategy| strategy.prepare(scene))
    }

    fn pool(&self) -> Option<&Selector> {
        self.args.node_selector.as_ref()
    }

    fn groups(&self, context: &Context) -> Result<Findings, String> {
        let rules = Rules {
            is_in_pool: &|node| self.is_in_pool(node),
            thresholds: self.thresholds(context),
            keeps_preferences: !self.args.ignore_preferences,
            is_for_saving: true,
        };
        let mut layout = Layout::new(context, &rules, &[]);
        if layout.pool().next().is_none() {
            return Err("its pool has no node that is Ready and not being drained".to_owned());
        }
        // Like the layout's nodes, these are ordered by name.
        let costs = Vec::from_iter(node_costs(context.scene().cluster, &self.args).into_values());
        let kept = layout.pool().filter(|node| layout.is_open(*node));
        let kept = kept.filter_map(|it| Some((it, self.own_reason(context, layout.node(it))?)));
        let goal = Goal {
            costs: costs.iter().map(|cost| cost.amount).collect(),
            kept: kept.collect(),
            min_nodes: self.args.min_nodes,
            min_saving_per_move: self.args.min_saving_per_move,
            survives_loss_of: self.args.survive_loss_of,
            max_moves: context.max_moves(),
        };
        let bounds = Bounds::whatever_is_protected(&layout, &goal.costs);
        let freeing = free_nodes(&mut layout, context, &goal);

        if !freeing.steps.is_empty() {
            self.exposure.begin(context.scene().cluster);
        }
        let report = report(context, &layout, &freeing, &costs, bounds);
        let reopened = report.kept.iter().filter_map(|kept| {
            let node = context.scene().cluster.node_named(&kept.node)?;
            context.is_freed(node).then(|| (node.id, kept.to_string()))
        });
        let groups = freeing
            .steps
            .iter()
            .map(|step| step.added_to(Group::free_node(layout.node(step.node).id), &layout));
        Ok(Findings {
            reopened: reopened.collect(),
            warnings: layout.pool().filter_map(|it| self.price_warning(layout.node(it))).collect(),
            consolidation: Some(report),
            ..Vec::from_iter(groups).into()
        })
    }

    /// The search has chosen a steered pod's node by the same rules. These also judge the
    /// scheduler's own choices, and a node that has changed since the search.
    fn propose<'a>(&'a self, scene: Scene<'a>, pod: PodRef<'a>) -> Option<Proposal<'a>> {
        let objections =
            Vec::from_iter(self.preferences.iter().filter_map(|it| it.objection(scene, pod)));
        let is_exposed = self.exposure.for_pod(scene.cluster, pod);
        Some(Proposal::preferred("", move |node| {
            scene.selected_nodes.includes(node.id)
                && self.is_in_pool(node)
                && self.has_headroom(node, pod)
                && !is_exposed(node)
                && !objections.iter().any(|objects| objects(node))
        }))
    }
}

impl Consolidate {
    pub fn new(args: ConsolidateArgs) -> Self {
        let node_affinity_type = vec![NodeAffinityType::Preferred];
        let constraints = vec![SpreadKind::ScheduleAnyway];
        let mut preferences: Vec<Box<dyn Strategy>> = vec![
            Box::new(NodeTaintsArgs { include_prefer_no_schedule: true, ..Default::default() }),
            Box::new(node_affinity::NodeAffinity::new(NodeAffinityArgs {
                node_affinity_type,
                tolerance: 0,
            })),
            Box::new(pod_affinity::Preferred::new(PreferredPodAffinityArgs::default())),
            Box::new(spread::Spread::new(&TopologySpreadArgs {
                constraints,
                ..Default::default()
            })),
        ];
        preferences.retain(|_| !args.ignore_preferences);
        Self { args, preferences, exposure: ExposureCheck::default() }
    }

    fn is_in_pool(&self, node: NodeRef) -> bool {
        // Its idle capacity would pass for headroom, and it would count towards `minNodes`.
        let is_reserved = node.taints.iter().any(|it| it.key == CONTROL_PLANE && it.is_hard());
        !is_reserved && self.pool().is_none_or(|selector| selector.matches(&node.meta.labels))
    }

    /// Its own, and those above which LowNodeUtilization would take pods off a node again.
    fn thresholds<'a>(&'a self, context: &Context<'a>) -> Vec<&'a Thresholds> {
        let mut all = vec![&self.args.target_thresholds];
        for other in context.others() {
            if let StrategyArgs::LowNodeUtilization(args) = other.args
                && args.metrics_utilization == UsageSource::Requests
                && !args.use_deviation_thresholds
            {
                all.push(&args.target_thresholds);
            }
        }
        all
    }

    fn has_headroom(&self, node: NodeRef, pod: PodRef) -> bool {
        self.args.target_thresholds.iter().all(|(resource, percent)| {
            let (used, more) = match resource.as_str() {
                Resources::PODS => (node.load.pods, 1),
                _ => (node.load.demand.requests.get(resource), pod.demand().requests.get(resource)),
            };
            more == 0 || used.saturating_add(more) <= percent.of(node.allocatable.get(resource))
        })
    }

    /// Why the node stays, whatever its pods.
    fn own_reason(&self, context: &Context, node: NodeRef) -> Option<KeepReason> {
        if let Some(annotation) = autoscalers::annotation_keeping(&node) {
            Some(KeepReason::Annotation(annotation))
        } else if node.meta.labels.contains(CONTROL_PLANE) {
            Some(KeepReason::ControlPlane)
        } else if self.is_too_young(node, context.scene().now) {
            Some(KeepReason::MinNodeAge)
        } else {
            context.node_obstacle(node.id).map(KeepReason::Busy)
        }
    }

    fn is_too_young(&self, node: NodeRef, now: Timestamp) -> bool {
        let least_age = self.args.min_node_age.0;
        let is_young =
            |created: Timestamp| created.checked_add(least_age).ok().is_none_or(|it| it > now);
        !least_age.is_zero() && node.meta.created.get().is_some_and(is_young)
    }

    fn price_warning(&self, node: NodeRef) -> Option<String> {
        let text = self.args.price_of(&node).err()?;
        Some(format!("the priceLabel of node {} is {text:?}, which is no price", node.name()))
    }
}

fn report(
    context: &Context,
    layout: &Layout,
    freeing: &Freeing,
    costs: &[NodeCost],
    bounds: Bounds,
) -> Consolidation {
    let mut freed =
        Vec::from_iter(layout.pool().filter(|it| layout.was_freed(*it) && !layout.is_open(*it)));
    let mut freed_later = Vec::new();
    let mut moves = 0;
    for step in &freeing.steps {
        let list = if moves < context.max_moves() { &mut freed } else { &mut freed_later };
        list.push(step.node);
        moves += step.moves.len();
    }
    let names = |mut nodes: Vec<NodeIndex>| -> Vec<Name> {
        nodes.sort_unstable();
        nodes.into_iter().map(|node| layout.node(node).name().clone()).collect()
    };
    let staying = || layout.pool().filter(|node| layout.is_open(*node));
    let going = layout.pool().filter(|node| !layout.is_open(*node)).map(|node| costs[node]);
    let prices = going.filter(|cost| cost.is_price).map(|cost| cost.amount);
    Consolidation {
        profile: context.profile().clone(),
        nodes_before: layout.pool().count(),
        nodes_after: staying().count(),
        lower_bound: bounds.nodes,
        cost_before: rounded(layout.pool().map(|node| costs[node].amount).sum()),
        cost_after: rounded(staying().map(|node| costs[node].amount).sum()),
        cost_bound: rounded(bounds.cost),
        cost_bound_as_protected: rounded(freeing.bounds.cost.max(bounds.cost)),
        freed: names(freed),
        freed_later: names(freed_later),
        moves: 0,
        saving: prices.reduce(|sum, price| sum + price).map(rounded),
        kept: staying().map(|node| kept_node(context, layout, freeing, node)).collect(),
    }
}

fn kept_node(context: &Context, layout: &Layout, freeing: &Freeing, node: NodeIndex) -> KeptNode {
    let mut pins = Vec::from_iter(layout.fixed_pods(node).filter_map(|pod| {
        let pod = layout.pod(pod);
        Some((pod, context.may_leave(pod).err()?))
    }));
    pins.sort_by_key(|(pod, why)| {
        (why.is_temporary(), &pod.pod.meta.namespace, &pod.pod.meta.name)
    });
    let (pod, reason) = match (freeing.reasons.get(&node), pins.first()) {
        (None | Some((_, KeepReason::Busy(_))), Some((pod, why))) => {
            (Some(*pod), KeepReason::PodStays(why.clone()))
        }
        (Some((pod, reason)), _) => (pod.map(|pod| layout.pod(pod)), reason.clone()),
        (None, None) => (None, KeepReason::Busy("a Pending pod is nominated to it".to_owned())),
    };
    KeptNode {
        node: layout.node(node).name().clone(),
        pod: pod.map(|pod| pod.meta.to_string()),
        why: reason.to_string(),
        workload: pod.and_then(|pod| context.scene().cluster.workload_of(&pod)),
        reason,
        pins: pins.into_iter().map(|(pod, why)| (pod.id, why)).collect(),
    }
}

/// Without the noise of summing fractions.
fn rounded(cost: f64) -> f64 {
    (cost * 1e6).round() / 1e6 + 0.0
}
