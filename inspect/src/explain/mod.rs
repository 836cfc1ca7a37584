//! What would happen if a pod were evicted now.

mod copies;
mod pending;
mod text;

use std::{cmp::Reverse, collections::BTreeMap};

pub use copies::Copies;
use evictwise_model::{Cluster, Name, NodeId, PodId, PodRef, Timestamp};
use evictwise_placement::{ScheduleResult, first_names};
use evictwise_rules::{CallerKind, Decision, Refusal, Rule};
use evictwise_simulation::{Destination, Effect, Request, Review, Setup, Shortage, Simulation};
pub use pending::{NearNode, Pending};
use serde::Serialize;

use crate::status::{HeldPod, HoldAge, SurgeProgress};

const SCORED_NODES: usize = 5;
/// How many nodes each rejection names when there are several pods.
const NAMED_NODES: usize = 20;
/// For how many Pending pods the nearest nodes are found.
const PENDING_PODS: usize = 20;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub time: Timestamp,
    pub pods: Vec<PodAnswer>,
    /// Absent unless all pods are of one workload.
    pub more_copies: Option<Copies>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodAnswer {
    pub namespace: Name,
    pub name: Name,
    pub node: Option<Name>,
    pub workload: Option<String>,
    pub replicas: Option<Replicas>,
    pub verdict: Decision,
    pub rule: Option<Rule>,
    pub reason: Option<String>,
    pub advice: Option<String>,
    pub bad_annotations: Vec<String>,
    pub hold: Option<HoldAge>,
    pub active_surge: Option<SurgeProgress>,
    /// The node of a steered move in which this is the old pod or the replacement.
    pub steered_to: Option<Name>,
    /// With this, the rejections and scores are those of the pod itself.
    pub pending: Option<Pending>,
    pub landing: Destination,
    pub rejections: Vec<Rejected>,
    pub feasible_node_count: usize,
    /// The best nodes, and the pod's own if it is feasible.
    pub scores: Vec<NodeScore>,
}

#[derive(Debug, Serialize)]
pub struct Replicas {
    pub ready: u32,
    pub desired: u32,
}

/// The nodes that one filter refuses for one reason.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rejected {
    pub plugin: &'static str,
    pub reason: String,
    pub node_count: usize,
    pub nodes: Vec<Name>,
}

#[derive(Debug, Serialize)]
pub struct NodeScore {
    pub node: Name,
    pub total: i64,
    pub plugins: BTreeMap<&'static str, i64>,
}

/// Each pod is judged as if it were the only one to go. The cluster is left as it was.
pub fn explain(
    cluster: &mut Cluster,
    setup: &Setup,
    caller: CallerKind,
    pods: &[PodId],
) -> Explanation {
    let named_nodes = if pods.len() == 1 { usize::MAX } else { NAMED_NODES };
    let mut simulation = Simulation::new(cluster.what_if(), setup);
    let cluster = simulation.cluster();
    let mut pending = 0;
    let answer = |pod| {
        let answer = PodAnswer::new(&simulation, caller, pod, named_nodes, pending < PENDING_PODS);
        pending += usize::from(answer.pending.is_some());
        answer
    };
    let answers: Vec<PodAnswer> = cluster.resolve(pods).map(answer).collect();
    let is_one_workload = answers
        .windows(2)
        .all(|pair| pair[0].workload.is_some() && pair[0].workload == pair[1].workload);
    let example =
        cluster.resolve(pods).min_by_key(|pod| !pod.is_active()).filter(|_| is_one_workload);
    let example = example.map(|pod| pod.pod.clone());
    Explanation {
        time: setup.now,
        pods: answers,
        more_copies: example.and_then(|pod| Copies::of(&mut simulation, &pod)),
    }
}

impl PodAnswer {
    fn new(
        simulation: &Simulation,
        caller: CallerKind,
        pod: PodRef,
        named_nodes: usize,
        with_nearest: bool,
    ) -> Self {
        let (cluster, case) = (simulation.cluster(), simulation.case(&pod));
        let Review { verdict, effect, prediction, .. } =
            simulation.review(pod, Request::first(caller));
        let prediction = prediction.unwrap_or_else(|| simulation.predictor().evict(&pod));
        let reason = match (verdict.reason(), effect) {
            (
                reason,
                Effect::SurgeFails(Shortage::Quota(quota))
                | Effect::Stranded(Shortage::Quota(quota)),
            ) => Some(format!("{}, but {quota}", reason.as_deref().unwrap_or("It is evicted"))),
            (reason, _) => reason,
        };
        let availability = case.availability(&[]);
        let replicas = Replicas { ready: availability.ready, desired: availability.desired };
        let is_pending = pod.node_name.is_none() && pod.is_active();
        let of_pod_itself = is_pending.then(|| simulation.predictor().schedule(&pod));
        let result = &of_pod_itself.as_ref().unwrap_or(&prediction).result;
        let active_surge = SurgeProgress::of(simulation, pod);
        let replacement = active_surge.iter().flat_map(|surge| &surge.replacement);
        let replacement = replacement.flat_map(|name| cluster.pod_named(&pod.meta.namespace, name));
        let Setup { intents, now, .. } = simulation.setup();
        let steered_to = [pod]
            .into_iter()
            .chain(replacement)
            .find_map(|it| intents.node_for(&it.meta.uid, *now))
            .cloned();
        PodAnswer {
            namespace: pod.meta.namespace.clone(),
            name: pod.meta.name.clone(),
            node: pod.node_name.clone(),
            workload: case.workload.as_ref().map(ToString::to_string),
            replicas: case.workload.is_some().then_some(replicas),
            verdict: verdict.decision(),
            rule: verdict.rule(),
            reason,
            advice: verdict.refusal().filter(|_| verdict.is_refused()).map(Refusal::advice),
            bad_annotations: verdict.bad_annotations.iter().map(ToString::to_string).collect(),
            hold: HeldPod::of(simulation, pod).map(|held| held.age),
            active_surge,
            steered_to,
            pending: of_pod_itself
                .as_ref()
                .map(|it| Pending::new(simulation, &pod, it, with_nearest)),
            landing: Destination::new(cluster, &prediction),
            rejections: rejections(cluster, result, named_nodes),
            feasible_node_count: result.feasible.len(),
            scores: scores(cluster, result, pod.node_name.as_ref()),
        }
    }
}

fn rejections(cluster: &Cluster, result: &ScheduleResult, named_nodes: usize) -> Vec<Rejected> {
    let groups = result.rejections().into_iter().map(|(rejection, ids)| Rejected {
        plugin: rejection.plugin().into(),
        reason: rejection.to_string(),
        node_count: ids.len(),
        nodes: first_names(cluster, &ids, named_nodes).into_iter().cloned().collect(),
    });
    groups.collect()
}

fn scores(cluster: &Cluster, result: &ScheduleResult, own_node: Option<&Name>) -> Vec<NodeScore> {
    if result.scores.is_empty() {
        return Vec::new();
    }
    let nodes = result.feasible.iter().zip(&result.totals).enumerate();
    let mut ranked =
        Vec::from_iter(nodes.filter_map(|(index, (id, total))| {
            Some((Reverse(*total), name_of(cluster, *id)?, index))
        }));
    if ranked.len() > SCORED_NODES {
        ranked.select_nth_unstable(SCORED_NODES);
        let own = ranked.drain(SCORED_NODES..).find(|(_, name, _)| Some(*name) == own_node);
        ranked.extend(own);
    }
    ranked.sort_unstable();
    let score = |(Reverse(total), name, index): (Reverse<i64>, &Name, usize)| {
        let plugins = result.scores.iter().map(|each| (each.plugin.into(), each.scores[index]));
        NodeScore { node: name.clone(), total, plugins: plugins.collect() }
    };
    ranked.into_iter().map(score).collect()
}

fn name_of(cluster: &Cluster, id: NodeId) -> Option<&Name> {
    Some(cluster.node(id)?.name())
}
