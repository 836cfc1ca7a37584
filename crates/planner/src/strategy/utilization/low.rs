//! LowNodeUtilization: relieve the nodes above their target, while others stand nearly empty.

use std::rc::Rc;

use evictwise_model::{NodeId, NodeRef, Pod, PodRef};
use evictwise_rules::marks::NodeMark;

use super::meter::{Bounds, NodeUtilization, bounds};
use crate::policy::LowNodeUtilizationArgs;
use crate::strategy::{
    NodeTest, Proposal, Scene, Strategy,
    scene::{in_victim_order, is_open_to},
};

pub(in crate::strategy) struct Low {
    args: LowNodeUtilizationArgs,
    meter: NodeUtilization,
    low: Bounds,
    target: Bounds,
    /// As the first of its moves was made. Moves go on until these are full up to the target.
    underused: Rc<[NodeId]>,
}

impl Low {
    pub fn new(args: LowNodeUtilizationArgs) -> Self {
        Self {
            meter: NodeUtilization::new(args.metrics_utilization.clone()),
            low: bounds(&args.thresholds),
            target: bounds(&args.target_thresholds),
            underused: Rc::default(),
            args,
        }
    }

    fn excess(&self, scene: Scene, node: NodeRef) -> f64 {
        self.meter.excess(scene, node, &self.target, &[], 0).unwrap_or(0.0)
    }

    fn require_underused(&self, scene: Scene) -> Result<(), String> {
        super::require_underused(
            self.underused.len(),
            scene.selected_nodes.node_count(),
            self.args.number_of_nodes,
        )
    }

    /// A resource above its target of which the pod holds some, with its use and its target.
    fn strain(&self, scene: Scene, pod: &Pod, home: NodeRef) -> Option<(&str, f64, f64)> {
        self.target.iter().find_map(|(resource, target)| {
            let used = self.meter.percent(scene, home, resource, 0)?;
            let relieves =
                || !self.meter.weighs_pods() || self.meter.amount(scene, pod, resource) > 0;
            (used > *target && relieves()).then_some((resource.as_str(), used, *target))
        })
    }
}

impl Strategy for Low {
    fn prepare(&mut self, scene: Scene) -> Result<(), String> {
        self.meter.prepare(scene)?;
        if self.args.use_deviation_thresholds {
            for ((resource, low), (_, target)) in self.low.iter_mut().zip(&mut self.target) {
                let shares: Vec<f64> = scene
                    .nodes()
                    .filter_map(|node| self.meter.percent(scene, node, resource, 0))
                    .collect();
                let mean = shares.iter().sum::<f64>() / shares.len().max(1) as f64;
                (*low, *target) =
                    ((mean - *low).clamp(0.0, 100.0), (mean + *target).clamp(0.0, 100.0));
            }
        }
        let is_underused = |node: &NodeRef| {
            !node.unschedulable
                && NodeMark::of(node).is_none()
                && (self.meter.is_within(scene, *node, &self.low)
                    || scene.being_filled.is_some_and(|nodes| nodes.contains(node.name())))
        };
        self.underused = scene.nodes().filter(is_underused).map(|node| node.id).collect();
        Ok(())
    }

    fn candidates<'a>(&self, scene: Scene<'a>) -> Result<Vec<PodRef<'a>>, String> {
        self.require_underused(scene)?;
        let mut overused: Vec<_> =
            scene.nodes().map(|node| (node.id, self.excess(scene, node))).collect();
        overused.retain(|(_, excess)| *excess > 0.0);
        if overused.is_empty() {
            return Err("no node is above its target".to_owned());
        }
        overused.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        let victims =
            |(node, _)| in_victim_order(scene.cluster.pods_on(node).filter(|pod| pod.is_active()));
        Ok(overused.into_iter().flat_map(victims).collect())
    }

    fn propose<'a>(&'a self, scene: Scene<'a>, pod: PodRef<'a>) -> Option<Proposal<'a>> {
        let (resource, used, target) = self.strain(scene, &pod, scene.home(pod)?)?;
        let reason =
            format!("its node is at {used:.1}% of {resource}, above the target of {target:.1}%");
        let amounts = self.meter.amounts(scene, &pod, &self.target);
        let has_room = move |node: NodeRef| {
            // A pod of unknown usage could take a node over the target, and then be moved back.
            (self.meter.weighs_pods() || self.underused.contains(&node.id))
                && self.meter.excess(scene, node, &self.target, &amounts, 1) == Some(0.0)
        };
        Some(Proposal::preferred(reason, has_room).among(Rc::clone(&self.underused)))
    }

    fn objection<'a>(&'a self, scene: Scene<'a>, pod: PodRef<'a>) -> Option<NodeTest<'a>> {
        self.require_underused(scene).ok()?;
        // A node that is empty because of its taints takes nothing off an overused one.
        let mut underused = self.underused.iter().filter_map(|id| scene.cluster.node(*id));
        underused.find(|node| is_open_to(&pod, node))?;

        let amounts = self.meter.amounts(scene, &pod, &self.target);
        let change = move |node: NodeRef, times| {
            let after = self.meter.excess(scene, node, &self.target, &amounts, times);
            after.map_or(0.0, |after| after - self.excess(scene, node))
        };
        let relief = -change(scene.home(pod)?, -1);
        // The margin keeps rounding from making a move between two overused nodes look worse.
        Some(Box::new(move |node| {
            scene.selected_nodes.includes(node.id) && change(node, 1) > relief + 1e-9
        }))
    }

    fn measures_nodes(&self) -> bool {
        true
    }

    fn node_limit(&self) -> Option<u32> {
        self.args.eviction_limits.node.or((!self.meter.weighs_pods()).then_some(1))
    }
}
