//! MakeRoom: move the fewest pods so that a Pending one fits.

use std::cmp::Reverse;

use evictwise_model::{NodeId, NodeRef, PodRef, Resources};
use evictwise_placement::Landing;
use foldhash::{HashMap, HashSet};

use super::report::PendingPod;
use super::{Context, Findings, Group, Proposal, Scene, Strategy};
use crate::plan::RejectionCounts;
use crate::policy::MakeRoomArgs;
use crate::search::{ExposureCheck, Layout, Rules, Shortfall, start_pods};

/// How many Pending pods a search looks at, and how many of one kind.
const MAX_PENDING: usize = 1024;
const MAX_ALIKE: usize = 256;

pub(super) struct MakeRoom {
    args: MakeRoomArgs,
    exposure: ExposureCheck,
}

impl MakeRoom {
    pub fn new(args: MakeRoomArgs) -> Self {
        Self { args, exposure: ExposureCheck::default() }
    }
}

impl Strategy for MakeRoom {
    fn prepare(&mut self, scene: Scene) -> Result<(), String> {
        self.exposure.begin_for_stored_groups(scene.cluster);
        Ok(())
    }

    /// No strategy can undo it: once the Pending pod runs, the room is gone.
    fn propose<'a>(&'a self, scene: Scene<'a>, pod: PodRef<'a>) -> Option<Proposal<'a>> {
        let is_exposed = self.exposure.for_pod(scene.cluster, pod);
        Some(Proposal::required("", move |node| {
            scene.selected_nodes.includes(node.id) && !is_exposed(node)
        }))
    }

    fn groups(&self, context: &Context) -> Result<Findings, String> {
        let mut applicants = Vec::new();
        let mut left_alone = Vec::new();
        for pod in pending_pods(context.scene(), &self.args) {
            match obstacles(context, pod) {
                Ok(obstacles) => applicants.push((pod, obstacles)),
                Err(why) => left_alone.push(report(context, pod, Err(why))),
            }
        }
        let mut findings =
            if applicants.is_empty() { Findings::default() } else { search(context, &applicants) };
        if !findings.groups.is_empty() {
            self.exposure.begin(context.scene().cluster);
        }
        findings.pending.extend(left_alone);
        Ok(findings)
    }
}

fn search<'a>(context: &Context<'a>, applicants: &[(PodRef<'a>, RejectionCounts)]) -> Findings {
    let is_busy = |node: NodeId| context.node_obstacle(node).is_some();
    let rules = Rules {
        // A node that is still being freed is left to its group.
        is_in_pool: &|node| !(context.is_freed(node) && is_busy(node.id)),
        thresholds: Vec::new(),
        keeps_preferences: false,
        is_for_saving: false,
    };
    let pending = Vec::from_iter(applicants.iter().map(|(pod, _)| *pod));
    let mut layout = Layout::new(context, &rules, &pending);
    let results = start_pods(&mut layout, is_busy);

    let mut findings = Findings::default();
    let mut used = HashSet::default();
    for ((pod, obstacles), result) in applicants.iter().zip(results) {
        let room = match result {
            Ok(step) => {
                let node = layout.node(step.node).id;
                if !step.moves.is_empty() {
                    findings.groups.push(step.added_to(Group::start_pod(pod.id, node), &layout));
                    used.extend(step.moves.iter().map(|(_, to)| *to));
                }
                Ok((node, step.moves.len()))
            }
            Err(shortfall) => Err(describe(context, &layout, obstacles, shortfall)),
        };
        findings.pending.push(report(context, *pod, room));
    }
    for node in layout.pool().filter(|node| layout.was_freed(*node) && used.contains(node)) {
        findings.reopened.push((layout.node(node).id, "displaced pods need it".to_owned()));
    }
    findings
}

fn report(context: &Context, pod: PodRef, room: Result<(NodeId, usize), String>) -> PendingPod {
    let (node, moves) = room.as_ref().ok().copied().unzip();
    PendingPod {
        namespace: pod.meta.namespace.clone(),
        name: pod.meta.name.clone(),
        profile: context.profile().clone(),
        node: node.and_then(|node| Some(context.scene().cluster.node(node)?.name().clone())),
        moves: moves.unwrap_or_default(),
        why: room.err(),
    }
}

/// The most important and the oldest first.
fn pending_pods<'a>(scene: Scene<'a>, args: &MakeRoomArgs) -> Vec<PodRef<'a>> {
    let has_waited = |pod: &PodRef| {
        let due = pod.unschedulable_since().and_then(|it| it.checked_add(args.pending_for.0).ok());
        due.is_some_and(|due| due <= scene.now || args.pending_for.0.is_zero())
    };
    let mut pods = Vec::from_iter(scene.cluster.unscheduled_pods().filter(has_waited));
    pods.sort_by_key(|PodRef { pod, .. }| {
        let priority = Reverse(pod.spec.priority.unwrap_or_default());
        (priority, pod.meta.created, &pod.meta.namespace, &pod.meta.name)
    });
    // One large workload that fits nowhere must not hide the pods behind it.
    let mut replicas: HashMap<_, usize> = HashMap::default();
    pods.retain(|pod| {
        let count = replicas.entry(std::sync::Arc::as_ptr(&pod.spec)).or_default();
        *count += 1;
        *count <= MAX_ALIKE
    });
    pods.truncate(MAX_PENDING);
    pods
}

/// What keeps the pod off the nodes now. The error says why it is left to others.
fn obstacles(context: &Context, pod: PodRef) -> Result<RejectionCounts, String> {
    context.pod_obstacle(pod).map_or(Ok(()), Err)?;
    let prediction = context.predictor().schedule(&pod);
    let is_announced = context.scene().usage.scale_ups.contains(&pod.meta.uid);
    let why = match prediction.estimate() {
        _ if pod.status.detail.nominated_node.is_some() => "it is nominated to a node already",
        _ if is_announced || awaits_new_node(context, pod) => {
            "an autoscaler is adding a node for it"
        }
        Landing::Preempts(_) => "the scheduler can preempt other pods for it",
        Landing::Nowhere => return Ok(RejectionCounts::of(&prediction.result)),
        _ => "it fits as things are, unless a rule that is not modelled keeps it Pending",
    };
    Err(why.to_owned())
}

/// Whether a node that has just joined would take the pod once it is Ready.
fn awaits_new_node(context: &Context, pod: PodRef) -> bool {
    const STARTS_WITHIN_SECONDS: i64 = 15 * 60;
    let now = context.scene().now;
    let is_starting = |node: &NodeRef| {
        let age = node.meta.created.get().map(|created| now.duration_since(created).as_secs());
        !node.ready && age.is_some_and(|age| age < STARTS_WITHIN_SECONDS)
    };
    context.scene().cluster.nodes().filter(is_starting).any(|node| {
        let mut requests = pod.demand().requests.iter();
        pod.spec.selects(&node)
            && requests.all(|(resource, amount)| amount <= node.allocatable.get(resource))
    })
}

fn describe(
    context: &Context,
    layout: &Layout,
    obstacles: &RejectionCounts,
    shortfall: Shortfall,
) -> String {
    match shortfall {
        Shortfall::NoNode => format!("no node would take it, whatever is moved ({obstacles})"),
        Shortfall::NodesAreBusy => "more important pods get room first".to_owned(),
        Shortfall::NodeSize { resource, needed, largest } => {
            let [needed, largest] = [needed, largest].map(|it| Resources::describe(&resource, it));
            format!("it needs {needed} of {resource}, and the largest node for it has {largest}")
        }
        Shortfall::Total { resource, needed, free } => {
            let [needed, free] = [needed, free].map(|it| Resources::describe(&resource, it));
            format!("it needs {needed} of {resource}, and all nodes together have {free} free")
        }
        Shortfall::Nearest { node, lack, pod } => {
            let amounts = Vec::from_iter(
                lack.iter()
                    .map(|(name, lack)| format!("{} of {name}", Resources::describe(name, *lack))),
            );
            let problem = if amounts.is_empty() {
                "has a pod that it may not share with".to_owned()
            } else {
                format!("lacks {}", amounts.join(" and "))
            };
            let why = pod.map(|pod| why_in_the_way(context, layout.pod(pod))).unwrap_or_default();
            format!("the nearest node, {}, {problem}{why}", layout.node(node).name())
        }
    }
}

fn why_in_the_way(context: &Context, pod: PodRef) -> String {
    match context.may_leave(pod) {
        Err(why) => format!(", and {} stays there: {why}", pod.meta),
        Ok(()) => format!(", and no place was found for {} or enough others", pod.meta),
    }
}
