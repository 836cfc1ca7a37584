//! A refusal in two sentences: what happened, and what to do.

use std::fmt;

use evictwise_config::GoDuration;

use crate::annotations::{MIN_READY_PERCENT, MIN_REPLICAS, MODE, SAME_NODE};
use crate::surge::Obstacle;
use crate::{Availability, BudgetBlock, Cause, Floor, Refusal, Release};

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}. {}", self.finding(), self.advice())
    }
}

impl Refusal {
    /// The first sentence, without its full stop.
    pub fn finding(&self) -> String {
        let pod = &self.pod;
        let workload = match &self.workload {
            Some(workload) => workload.to_string(),
            None => format!("namespace {}", self.namespace),
        };
        match &self.cause {
            Cause::MinReplicas { availability, floor } => {
                let needed = floor.must_remain(availability.desired);
                let setting = match floor {
                    Floor::MinReplicas(replicas) => format!("minReplicas {replicas}"),
                    Floor::MinReadyPercent(percent) => {
                        format!("minReadyPercent {}", percent.get())
                    }
                };
                let (counts, left) = (counts(availability), availability.remaining);
                let obstacle = self.obstacle.as_ref().map_or_else(String::new, |obstacle| {
                    format!(", and it cannot be surged because {obstacle}")
                });
                format!(
                    "{workload} has {counts}, so evicting {pod} would leave {left} where {needed} must stay ({setting}){obstacle}"
                )
            }
            Cause::StartsSurge(_) => {
                format!("{workload} cannot spare {pod}, so a replacement is started first")
            }
            Cause::Surging => {
                format!("{workload} cannot spare {pod} until its replacement is available")
            }
            Cause::SameNode { node, why } => {
                format!(
                    "The replacement for {pod} of {workload} would come back to node {node} ({why})"
                )
            }
            Cause::NoNode { why } => {
                format!("The replacement for {pod} of {workload} would fit on no node ({why})")
            }
            Cause::DisruptionBudget(block) => {
                format!("Cannot evict {pod} of {workload} as {block}")
            }
            Cause::Unavailable { why } => {
                format!("The guard cannot decide on {pod} just now: {why}")
            }
        }
    }

    /// The second sentence.
    pub fn advice(&self) -> String {
        let (remedy, annotation) = match &self.cause {
            Cause::MinReplicas { availability, floor } => {
                let is_too_small = availability.desired <= floor.must_remain(availability.desired);
                let remedy = if is_too_small {
                    "Add a replica"
                } else {
                    "Retry once another replica is Ready"
                };
                match floor {
                    Floor::MinReplicas(_) => (remedy, format!("{MIN_REPLICAS}=1")),
                    Floor::MinReadyPercent(_) => (remedy, format!("{MIN_READY_PERCENT}=0")),
                }
            }
            Cause::SameNode { .. } => (
                "Cordon the node if you are emptying it, list the caller under callers.restarters if it wants a restart",
                format!("{SAME_NODE}=allow"),
            ),
            Cause::NoNode { .. } => ("Make room for it", format!("{MODE}=warn")),
            Cause::StartsSurge(_) | Cause::Surging => {
                return "Retry, or leave it to the guard, which then evicts the pod itself."
                    .to_owned();
            }
            Cause::DisruptionBudget(_) => {
                let namespace = &self.namespace;
                return format!("Retry, or change the budget: `kubectl -n {namespace} get pdb`.");
            }
            Cause::Unavailable { .. } => {
                return "Retry, and read the guard's log if this goes on.".to_owned();
            }
        };
        let wait = self.lapses_in.map_or_else(String::new, |left| {
            format!(", keep asking for {}", GoDuration::from_secs(left.as_secs().max(1)))
        });
        let command = match &self.release {
            Release::OnPod => {
                format!("-n {} annotate --overwrite pod {} {annotation}", self.namespace, self.pod)
            }
            Release::OnNode(node) => format!("annotate --overwrite node {node} {MODE}=off"),
        };
        let remedy = match self.obstacle.as_ref().and_then(Obstacle::remedy) {
            Some(cure) => format!("{remedy}, {cure}"),
            None => remedy.to_owned(),
        };
        format!("{remedy}{wait}, or override with `kubectl {command}`.")
    }
}

fn counts(availability: &Availability) -> String {
    let Availability { desired, ready, cleared, doomed, retiring, .. } = availability;
    let mut text = format!("{ready} of {desired} replicas Ready");
    if *cleared > 0 {
        text += &format!(", {cleared} already cleared for eviction");
    }
    if *doomed > 0 {
        text += &format!(", {doomed} on a doomed node");
    }
    if *retiring > 0 {
        text += &format!(", {retiring} about to go in a rollout or scale-down");
    }
    text
}

impl fmt::Display for BudgetBlock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exhausted { budget, healthy, needed } => write!(
                f,
                "it would violate the pod's disruption budget {budget}, which needs {needed} healthy pods and has {healthy}"
            ),
            Self::Unobserved { budget } => {
                write!(f, "the pod's disruption budget {budget} is still being processed")
            }
            Self::Failed { budget } => write!(
                f,
                "the pod's disruption budget {budget} allows no eviction, since its controller cannot count its pods (SyncFailed)"
            ),
            Self::Several { budgets } => write!(
                f,
                "it has more than one disruption budget ({}), which Kubernetes does not support",
                budgets.join(", ")
            ),
        }
    }
}
