//! A refusal in two sentences: what happened, and what to do.

use std::fmt;

use evictwise_config::GoDuration;

use crate::annotations::{MIN_READY_PERCENT, MIN_REPLICAS, MODE, SAME_NODE};
use crate::surge::Obstacle;
use crate::{Availability, BudgetBlock, Cause, Floor, OverrideOn, Refusal};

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
                let no_node = self.no_node.as_ref().map_or_else(String::new, |why| {
                    format!("; once evicted it would also stay down, since its replacement would fit on no node ({why})")
                });
                format!(
                    "{workload} has {counts}, so evicting {pod} would leave {left} where {needed} must stay ({setting}){obstacle}{no_node}"
                )
            }
            Cause::Starting => format!(
                "{pod} is starting, and {workload} would delete a Ready pod if it turned Ready during its eviction"
            ),
            Cause::StartsSurge(_) => {
                format!("{workload} cannot spare {pod}, so a replacement is started first")
            }
            Cause::Surging(waiting) => {
                let replacement = &waiting.replacement;
                format!(
                    "{workload} cannot spare {pod} until its replacement is available ({replacement})"
                )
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
        let left = self.lapses_in.map(|left| GoDuration::from_secs(left.as_secs().max(1)));
        let (remedy, annotation) = match &self.cause {
            Cause::MinReplicas { availability, floor } => {
                let is_too_small = availability.desired <= floor.must_remain(availability.desired);
                let remedy = match (is_too_small, &self.no_node) {
                    (false, _) => Some("retry once another replica is Ready"),
                    (true, Some(_)) => Some("first make room for it"),
                    (true, None) => self.can_add_replica.then_some("add a replica"),
                };
                let annotation = match floor {
                    Floor::MinReplicas(_) => format!("{MIN_REPLICAS}=1"),
                    Floor::MinReadyPercent(_) => format!("{MIN_READY_PERCENT}=0"),
                };
                (remedy.map(str::to_owned), annotation)
            }
            Cause::SameNode { .. } => (
                Some("cordon the node if you are emptying it, list the caller under callers.restarters if it wants a restart".to_owned()),
                format!("{SAME_NODE}=allow"),
            ),
            Cause::NoNode { .. } => (Some("make room for it".to_owned()), format!("{MODE}=warn")),
            Cause::Surging(waiting) => {
                let remedy = format!(
                    "leave it to the guard, which evicts the pod once that is so and gives the surge up at {:.0}",
                    waiting.deadline
                );
                (Some(remedy), format!("{MODE}=off"))
            }
            Cause::StartsSurge(_) => {
                return "Retry, or leave it to the guard, which then evicts the pod itself."
                    .to_owned();
            }
            Cause::Starting => {
                return format!("Retry: this lasts {} at most.", left.unwrap_or_default());
            }
            Cause::DisruptionBudget(block) => return self.budget_advice(block),
            Cause::Unavailable { .. } => {
                return "Retry, and read the guard's log if this goes on.".to_owned();
            }
        };
        let remedies = [
            remedy,
            self.obstacle.as_ref().and_then(Obstacle::remedy),
            left.map(|left| format!("keep asking for {left}")),
        ];
        let remedies = Vec::from_iter(remedies.into_iter().flatten()).join(", ");
        let commands = self.override_commands(&annotation);
        let mut letters = remedies.chars();
        match letters.next() {
            Some(first) => {
                format!(
                    "{}{}, or override with {commands}.",
                    first.to_uppercase(),
                    letters.as_str()
                )
            }
            None => format!("Override with {commands}."),
        }
    }

    fn override_commands(&self, annotation: &str) -> String {
        let annotate = |kind: &str, name: &str| {
            let namespace = &self.namespace;
            format!("`kubectl -n {namespace} annotate --overwrite {kind} {name} {annotation}`")
        };
        let on_pod = annotate("pod", &self.pod);
        // Switching the guard off is a way out of one surge, and no lasting cure.
        let lasts = !matches!(self.cause, Cause::Surging(_));
        match (&self.override_on, &self.workload) {
            (OverrideOn::Node(node), _) => {
                format!("`kubectl annotate --overwrite node {node} {MODE}=off`")
            }
            (OverrideOn::PodOrWorkload, Some(workload)) if lasts => {
                let on_workload = annotate(&workload.kind.to_ascii_lowercase(), &workload.name);
                format!("{on_pod}, or for later pods too with {on_workload}")
            }
            _ => on_pod,
        }
    }

    fn budget_advice(&self, block: &BudgetBlock) -> String {
        let change = if self.is_pod_ready || matches!(block, BudgetBlock::Several { .. }) {
            "change the budget"
        } else {
            "let pods that are not Ready go, with `unhealthyPodEvictionPolicy: AlwaysAllow` in the budget"
        };
        format!("Retry, or {change}: `kubectl -n {} get pdb`.", self.namespace)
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
