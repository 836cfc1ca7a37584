//! How many more copies of a pod the cluster could take.

use std::sync::Arc;

use evictwise_model::{Cluster, Pod, Volume};
use evictwise_placement::{Predictor, Replacement, SchedulerConfig};
use evictwise_planner::plan::paper;
use serde::Serialize;

/// Each copy costs a pass of the scheduler.
const MOST: usize = 500;

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Copies {
    pub count: usize,
    /// What keeps out the next one, the commonest reason first. Empty if counting stopped early.
    pub limited_by: Vec<Limit>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limit {
    pub reason: String,
    pub node_count: usize,
}

impl Copies {
    /// Schedules one copy after another, without preemption. `None` for a pod that is tied to its node.
    pub(super) fn of(
        cluster: &mut Cluster,
        scheduler: &SchedulerConfig,
        pod: &Pod,
    ) -> Option<Self> {
        let mut copy = match Replacement::of(cluster, pod) {
            Some(replacement) => replacement.pod,
            None => Pod { node_name: None, status: Default::default(), ..pod.clone() },
        };
        if copy.node_name.is_some() || pod.is_mirror() {
            return None;
        }
        // A copy has another name, and would otherwise look for a claim of its own.
        for volume in &mut Arc::make_mut(&mut copy.spec).volumes {
            if let Some(claim) = volume.lasting_claim(pod) {
                *volume = Volume::Claim(claim);
            }
        }
        let mut what_if = cluster.what_if();
        for count in 0..MOST {
            copy.meta.name = format!("{}+{count}", pod.meta.name).into();
            let prediction = Predictor::new(&what_if, scheduler).schedule(&copy);
            if prediction.result.feasible.is_empty() {
                let limits = prediction.result.rejections().into_iter();
                let limits = limits
                    .map(|(why, nodes)| Limit { reason: why.to_string(), node_count: nodes.len() });
                return Some(Copies { count, limited_by: limits.collect() });
            }
            let node = paper::likeliest(
                &what_if,
                prediction.result.best().into_iter().map(|id| (id, 1.0)),
            );
            let node_name = node.and_then(|id| Some(what_if.node(id)?.name().clone()));
            what_if.put_pod(Pod { node_name, ..copy.clone() });
        }
        Some(Copies { count: MOST, limited_by: Vec::new() })
    }
}
