//! What to do next about a surge in flight.

use std::fmt;
use std::time::Duration;

use evictwise_model::{
    Cluster, ContainerState, Controller, Kind, Name, Pod, Rollout, Timestamp, Uid, Workload,
    well_known::TEMPLATE_HASH,
};

use super::{Attempt, State, UnreadableState, after, is_marked};
use crate::availability::rollout_allowance;
use crate::{Availability, BudgetBlock};

/// Time enough, after the deadline, for whatever ends by itself.
const STUCK_AFTER: Duration = Duration::from_secs(300);

/// A pod that has been released from its ReplicaSet, and is not tidily back yet.
#[derive(Clone, Debug)]
pub struct Surge<'a> {
    cluster: &'a Cluster,
    pub pod: &'a Pod,
    pub attempt: Attempt,
    pub workload: Workload,
    /// The workload's own object.
    pub(crate) owner: Option<&'a Controller>,
    /// The ReplicaSet that would adopt the pod.
    home: Option<&'a Controller>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Wait(Wait),
    /// Evict the pod.
    Finish,
    /// Give the pod its label back and clear its owner. Its ReplicaSet then deletes `surplus`.
    Withdraw {
        reason: Reason,
        surplus: Vec<Uid>,
    },
    /// The ReplicaSet has the pod back: take the marker off.
    Tidy,
}

#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
pub enum Wait {
    #[strum(to_string = "its replacement is not available yet")]
    Replacement,
    /// With two Ready pods, the ReplicaSet could delete either.
    #[strum(to_string = "its replacement is Ready, but cannot be counted on yet")]
    Maturing,
    #[strum(to_string = "{0}")]
    Budget(BudgetBlock),
    #[strum(to_string = "its eviction has been allowed, and may yet happen")]
    Eviction,
    #[strum(to_string = "its ReplicaSet has yet to adopt it")]
    Adoption,
    /// The garbage collector either deletes the pod or orphans it.
    #[strum(to_string = "its Deployment is being deleted")]
    Collection,
    #[strum(to_string = "it has no available replacement, and its ReplicaSet would not keep it")]
    Rollout,
}

/// Why a surge is withdrawn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// With what became of the replacement.
    Deadline(String),
    /// With the ReplicaSet's own words.
    NotCreated(Name),
    Requested,
    Unwanted,
    Orphaned,
    Recreate,
}

impl Reason {
    /// Whether the surge itself went wrong, rather than being overtaken.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Deadline(_) | Self::NotCreated(_))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Deadline(what) => write!(f, "at the deadline, {what}"),
            Self::NotCreated(why) => write!(f, "no replacement could be created: {why:.400}"),
            Self::Requested => f.write_str("someone ran evictwise undo-surges"),
            Self::Unwanted => f.write_str("the Deployment wants no such pod any more"),
            Self::Orphaned => f.write_str("the Deployment was deleted without its pods"),
            Self::Recreate => f.write_str("the Deployment's strategy became Recreate"),
        }
    }
}

impl<'a> Surge<'a> {
    /// None for a pod without the marker.
    pub fn of(cluster: &'a Cluster, pod: &'a Pod) -> Option<Result<Self, UnreadableState>> {
        is_marked(pod).then(|| {
            let attempt = State::of(pod)?.attempt.ok_or(UnreadableState::Damaged)?;
            let namespace = &pod.meta.namespace;
            let labels = pod.meta.labels.with(TEMPLATE_HASH, &attempt.template_hash);
            let home = (cluster.controller(Kind::ReplicaSet, namespace, &attempt.replica_set))
                .filter(|set| !set.meta.terminating && set.selector.matches(&labels));
            let workload = cluster.workload_of(pod).unwrap_or_else(|| match home {
                Some(set) if set.meta.controller().is_none() => {
                    Workload::new(Kind::ReplicaSet, namespace, &set.meta.name)
                }
                _ => Workload::new(Kind::Deployment, namespace, &attempt.deployment),
            });
            Ok(Self { cluster, pod, attempt, owner: cluster.workload(&workload), workload, home })
        })
    }

    /// `cleared` are the workload's pods whose eviction has been allowed. With `hurry`, the surge
    /// ends as soon as it safely can.
    pub fn next_step(&self, cleared: &[Uid], now: Timestamp, hurry: bool) -> Step {
        let controller = self.pod.meta.controller();
        if self.is_adopted() {
            return Step::Tidy;
        } else if self.pod.is_finished() {
            return Step::Finish;
        } else if self.awaits_adoption() {
            return Step::Wait(Wait::Adoption);
        } else if controller.is_some()
            && self.cluster.controller_of(self.pod).is_none_or(|owner| owner.meta.terminating)
        {
            return Step::Wait(Wait::Collection);
        }
        let finish = || {
            let block = BudgetBlock::of(self.cluster, self.pod);
            block.map_or(Step::Finish, |block| Step::Wait(Wait::Budget(block)))
        };
        if self.is_unwanted() {
            // Its ReplicaSet deletes it as in any scale-down, which no budget holds up.
            let withdraw = |_| Step::Withdraw { reason: Reason::Unwanted, surplus: Vec::new() };
            return self.home.map_or_else(finish, withdraw);
        }
        if self.available(cleared, now) >= self.needed() {
            return finish();
        }
        match self.reason_to_withdraw(now, hurry) {
            Some(reason) => self.withdraw(reason, cleared),
            None => Step::Wait(Wait::Replacement),
        }
    }

    /// Whether it will take a person to end it.
    pub fn is_stuck(&self, step: &Step, now: Timestamp) -> bool {
        match step {
            Step::Wait(Wait::Rollout | Wait::Budget(_)) => now >= self.attempt.deadline,
            _ => now >= after(self.attempt.deadline, STUCK_AFTER + self.min_ready()),
        }
    }

    pub(crate) fn is_adopted(&self) -> bool {
        self.pod.meta.controller().is_some_and(|owner| owner.builtin() != Some(Kind::Deployment))
    }

    pub(crate) fn awaits_adoption(&self) -> bool {
        let meta = &self.pod.meta;
        meta.controller().is_none() && meta.labels.contains(TEMPLATE_HASH) && self.home.is_some()
    }

    /// The available pods that make up for this one.
    pub(crate) fn needed(&self) -> u32 {
        self.owner.map_or(self.attempt.replicas, |owner| owner.replicas.min(self.attempt.replicas))
    }

    /// The other pods that have been Ready for `minReadySeconds` and are not about to go.
    pub(crate) fn available(&self, cleared: &[Uid], now: Timestamp) -> u32 {
        let min_ready = self.min_ready();
        // The time is cut to the second, and must not be taken for earlier than it was.
        let is_mature = |pod: &Pod| {
            let margin = min_ready + Duration::from_secs(1);
            min_ready.is_zero()
                || pod.ready_since().is_some_and(|since| after(since, margin) <= now)
        };
        let pods = self.cluster.pods_of(&self.workload);
        let unproven = pods.iter().filter(|pod| !is_mature(pod) || is_marked(pod));
        let discounted: Vec<Uid> =
            unproven.map(|pod| &pod.meta.uid).chain(cleared).cloned().collect();
        let mut absent = self.pod.clone();
        absent.meta.terminating = true;
        Availability::count(self.cluster, &self.workload, self.owner, &absent, &discounted, |_| {
            false
        })
        .remaining
    }

    fn min_ready(&self) -> Duration {
        Duration::from_secs(self.owner.map_or(0, |owner| owner.min_ready_seconds).into())
    }

    fn is_unwanted(&self) -> bool {
        self.owner.is_none_or(|owner| {
            // Under Recreate, the old version has to stop before the new one starts.
            let is_superseded = owner.rollout == Rollout::Recreate
                && self.home.is_some_and(|set| set.replicas == 0);
            owner.replicas == 0 || is_superseded
        })
    }

    /// The active pods of the ReplicaSet that would adopt this one.
    fn replacements(&self) -> Vec<&'a Pod> {
        let pods = self.cluster.pods_of(&self.workload).into_iter().map(|each| each.pod);
        pods.filter(|pod| {
            let owner = pod.meta.controller();
            pod.is_active() && owner.is_some_and(|owner| owner.name == self.attempt.replica_set)
        })
        .collect()
    }

    fn reason_to_withdraw(&self, now: Timestamp, hurry: bool) -> Option<Reason> {
        let replacements = self.replacements();
        let short_of_pods = self.home.filter(|set| replacements.len() < set.replicas as usize);
        if self.pod.meta.controller().is_none() {
            Some(Reason::Orphaned)
        } else if self.owner.is_some_and(|owner| owner.rollout == Rollout::Recreate) {
            Some(Reason::Recreate)
        } else if let Some(why) = short_of_pods.and_then(|set| set.status.replica_failure.clone()) {
            Some(Reason::NotCreated(why))
        } else if now >= self.attempt.deadline {
            let unready = replacements.into_iter().filter(|pod| !pod.is_ready());
            Some(Reason::Deadline(plight(unready.min_by_key(|pod| &pod.meta.name))))
        } else {
            hurry.then_some(Reason::Requested)
        }
    }

    /// Only where the ReplicaSet will keep the pod, and delete an unready one instead.
    fn withdraw(&self, reason: Reason, cleared: &[Uid]) -> Step {
        let replacements = self.replacements();
        let may_shrink = self.owner.is_some_and(|owner| {
            owner.is_unobserved() || rollout_allowance(self.cluster, &self.workload, owner) > 0
        });
        let Some(home) = self.home.filter(|set| set.replicas > 0 && !may_shrink) else {
            return Step::Wait(Wait::Rollout);
        };
        let (ready, unready): (Vec<&Pod>, Vec<&Pod>) =
            replacements.into_iter().partition(|pod| pod.is_ready());
        if ready.len() >= home.replicas as usize {
            Step::Wait(Wait::Maturing)
        } else if cleared.contains(&self.pod.meta.uid) {
            Step::Wait(Wait::Eviction)
        } else {
            let surplus = unready.iter().map(|pod| pod.meta.uid.clone()).collect();
            Step::Withdraw { reason, surplus }
        }
    }
}

fn plight(replacement: Option<&Pod>) -> String {
    let Some(pod) = replacement else { return "there was no replacement".to_owned() };
    let waiting =
        pod.status.detail.containers.iter().find_map(|container| match &container.state {
            ContainerState::Waiting { reason } if !reason.is_empty() => Some(reason),
            _ => None,
        });
    let name = &pod.meta.name;
    match (&pod.node_name, waiting) {
        (None, _) => format!("replacement {name} had no node"),
        (Some(node), Some(reason)) => format!("replacement {name} on node {node} was in {reason}"),
        (Some(node), None) => format!("replacement {name} on node {node} was not Ready"),
    }
}
