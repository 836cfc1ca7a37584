//! One eviction: predict it, make it, and compare.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use evictwise_config::Source;
use evictwise_model::{Cluster, Decoder, Kind, Meta, NodeId, Pod, essentials};
use evictwise_placement::{Landing, Prediction, Predictor, SchedulerConfig};
use evictwise_rules::{CallerKind, Case, Forecast, GuardConfig, History, Rule};
use evictwise_testbed::*;

use super::generate::{Feature, Parameters, has_resource_claims};
use super::live_cluster::{ABSENT_NODE, Exit, LiveCluster, Observed, Outcome};
use super::scheduler_log::{Scores, top_nodes};

/// Scores that do not depend on which other nodes the scheduler happens to sample.
const ABSOLUTE: [&str; 3] =
    ["NodeResourcesFit", "NodeResourcesBalancedAllocation", "ImageLocality"];

pub struct Comparison {
    pub pod: String,
    pub owner_kind: String,
    pub has_resource_claims: bool,
    /// The scheduler may have tried the replacement before or after the old claims were deallocated.
    pub raced_deallocation: bool,
    pub observed: Observed,
    /// `None` if the prediction was unknown.
    pub predicted: Option<Predicted>,
    /// The guard would refuse the eviction as SameNode.
    pub is_refused: bool,
    pub came_back: bool,
    /// It came back to a node that is not being drained, and no other node could have won.
    pub is_untied_return: bool,
    /// The cluster before the eviction, with only the fields that decisions use.
    pub cluster_file: Box<dyn Fn() -> String>,
}

pub struct Predicted {
    pub nodes: BTreeSet<String>,
    pub is_sampled: bool,
    pub is_hit: bool,
    /// How the scores or the top set differ from those that the scheduler logged.
    pub difference: Option<String>,
}

/// `None` if no replica is on a node.
pub fn run(
    live: &mut LiveCluster,
    parameters: &Parameters,
    config: &SchedulerConfig,
    rng: &mut fastrand::Rng,
) -> Option<Comparison> {
    let mut objects = live.objects();
    let replicas: Vec<_> = objects
        .iter()
        .filter(|it| it["kind"] == "Pod" && !it.controller().is_null())
        .cloned()
        .collect();
    let on_nodes: Vec<_> = replicas.iter().filter(|pod| pod.node() != ABSENT_NODE).collect();
    let old = *rng.choice(&on_nodes)?;
    let is_draining = parameters.features.contains(&Feature::Cordons) && rng.u32(0..4) == 0;
    if is_draining {
        live.set_cordon(old.node(), true);
    }
    let is_resized = parameters.features.contains(&Feature::Resizes) && live.resize(old);
    if is_draining || is_resized {
        objects = live.objects();
    }

    let cluster = decode(&objects, parameters.version);
    let pod = cluster.pod_named(old.namespace(), old.name()).unwrap();
    let prediction = Predictor::new(&cluster, config).predict_eviction(&pod);
    let is_refused = is_refused_as_same_node(&cluster, &pod, &prediction);

    // A refusal must be right however fast the old pod exits.
    let is_quick = old["spec"]["terminationGracePeriodSeconds"] == 0;
    let is_deleted_at_once = is_refused && !prediction.waits_for_exit && rng.u32(0..4) == 0;
    let exit = if is_quick || is_deleted_at_once { Exit::Immediate } else { Exit::Slow };
    let observed = live.evict(old, &replicas, exit, *prediction.estimate() != Landing::Nowhere);
    if is_draining {
        live.set_cordon(old.node(), false);
    }
    live.vary_load();

    let predicted = prediction.landing().is_ok().then(|| match &prediction.replacement {
        Some(new) if is_deleted_at_once => {
            let after_exit = Pod {
                meta: Meta { name: pod.meta.name.clone(), ..new.pod.meta.clone() },
                ..new.pod.clone()
            };
            compare(&Predictor::new(&cluster, config).schedule(&after_exit), &observed, &cluster)
        }
        _ => compare(&prediction, &observed, &cluster),
    });
    let came_back = observed.outcome == Outcome::On(old.node().to_owned());
    let is_leaving = cluster.node_of(&pod).unwrap().unschedulable;
    Some(Comparison {
        pod: old.full_name(),
        owner_kind: old.controller()["kind"].as_str().unwrap().to_owned(),
        has_resource_claims: has_resource_claims(old),
        raced_deallocation: has_resource_claims(old)
            && (exit == Exit::Immediate
                || prediction.waits_for_exit
                || old.controller()["kind"] == "StatefulSet"),
        predicted,
        is_refused,
        came_back,
        is_untied_return: came_back && !is_leaving && top_nodes(&observed.scores).len() <= 1,
        observed,
        cluster_file: Box::new(move || cluster_file(&objects)),
    })
}

fn is_refused_as_same_node(cluster: &Cluster, pod: &Pod, prediction: &Prediction) -> bool {
    static CONFIG: LazyLock<GuardConfig> =
        LazyLock::new(|| Source::from_text("guard", "defaults: {minReplicas: 1}").parse().unwrap());
    let forecast = || Forecast::new(cluster, pod, prediction);
    let verdict =
        Case::new(cluster, &CONFIG, pod).decide(CallerKind::Other, History::default(), forecast);
    verdict.is_refused()
        && verdict.refusal().is_some_and(|refusal| refusal.rule() == Rule::SameNode)
}

fn compare(prediction: &Prediction, observed: &Observed, cluster: &Cluster) -> Predicted {
    let name = |id: &NodeId| cluster.node(*id).unwrap().name().to_string();
    let nodes: BTreeSet<String> = prediction.possible_nodes().iter().map(name).collect();
    let is_hit = match (prediction.estimate(), &observed.outcome) {
        (Landing::Nowhere, Outcome::Nowhere) => true,
        (Landing::Node(_) | Landing::Tie(_) | Landing::Sampled(_), Outcome::On(node))
        // The nomination may already have turned into a binding when it is first seen.
        | (Landing::Preempts(_), Outcome::Preempts(node) | Outcome::On(node)) => nodes.contains(node),
        _ => false,
    };

    let result = &prediction.result;
    let mut ours = Scores::new();
    for (index, node) in result.feasible.iter().enumerate().filter(|_| result.feasible.len() > 1) {
        let scores =
            result.scores.iter().map(|plugin| (plugin.plugin.to_string(), plugin.scores[index]));
        ours.insert(name(node), scores.filter(|(_, score)| *score != 0).collect());
    }
    let mut theirs = observed.scores.clone();
    if let Some(size) = result.sample_size {
        ours.retain(|node, _| theirs.contains_key(node) || theirs.len() != size);
        for scores in ours.values_mut().chain(theirs.values_mut()) {
            scores.retain(|plugin, _| ABSOLUTE.contains(&plugin.as_str()));
        }
    }
    let differing =
        ours.keys().chain(theirs.keys()).find(|node| ours.get(*node) != theirs.get(*node));
    let mut difference = differing.map(|node| {
        let rejection = cluster.node_named(node).and_then(|node| result.rejection_of(node.id));
        format!(
            "on {node} the scheduler has {:?}, and we have {:?} {rejection:?}",
            theirs.get(node),
            ours.get(node)
        )
    });
    if result.sample_size.is_none() && !theirs.is_empty() && top_nodes(&theirs) != nodes {
        difference
            .get_or_insert_with(|| format!("the scheduler's top set is {:?}", top_nodes(&theirs)));
    }
    Predicted { nodes, is_sampled: result.sample_size.is_some(), is_hit, difference }
}

fn kind_of(object: &Value) -> Kind {
    object["kind"].as_str().unwrap().parse().unwrap()
}

pub fn decode(objects: &[Value], version: Version) -> Cluster {
    let mut decoder = Decoder::default();
    let mut cluster: Cluster = objects
        .iter()
        .map(|object| decoder.decode(kind_of(object), &object.to_string()).unwrap())
        .collect();
    cluster.minor_version = Some(version.0);
    cluster
}

fn cluster_file(objects: &[Value]) -> String {
    let documents =
        objects.iter().map(|object| essentials(kind_of(object), &object.to_string()).unwrap());
    documents.map(|document| format!("--- {document}\n")).collect()
}
