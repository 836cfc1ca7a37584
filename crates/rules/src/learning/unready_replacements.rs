//! Replacements of Ready pods that have yet to turn Ready themselves.

use evictwise_model::{Cluster, ContainerState, Name, Pod, Timestamp, Uid};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

/// A replacement that shows no error is failing once it is this old.
const READY_WITHIN: SignedDuration = SignedDuration::from_mins(10);
/// Longer than a pause, so that failures add up also where moves are rare.
const FOLLOWED_FOR: SignedDuration = SignedDuration::from_hours(24);
const MAX_FOLLOWED: usize = 50;
/// Why a healthy container waits.
const STARTING: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnreadyReplacement {
    pub namespace: Name,
    pub name: Name,
    pub uid: Uid,
    pub created: Timestamp,
}

impl UnreadyReplacement {
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let (namespace, name) = (pod.meta.namespace.clone(), pod.meta.name.clone());
        let created = pod.meta.created.get().filter(|_| is_unready(pod))?;
        Some(Self { namespace, name, uid: pod.meta.uid.clone(), created })
    }

    /// None once it has turned Ready or gone.
    fn pod<'a>(&self, cluster: &'a Cluster) -> Option<&'a Pod> {
        let pod = cluster.pod_named(&self.namespace, &self.name)?.pod;
        (pod.meta.uid == self.uid && is_unready(pod)).then_some(pod)
    }

    /// What shows that it is not merely starting, if anything does.
    fn failure(&self, cluster: &Cluster, now: Timestamp) -> Option<String> {
        let mut containers = self.pod(cluster)?.status.detail.containers.iter();
        let error = containers.find_map(|container| match &container.state {
            ContainerState::Waiting { reason } if !STARTING.contains(&reason.as_str()) => {
                Some(reason.to_string())
            }
            // Between two back-offs a crashing container is running or terminated.
            _ => (container.restarts > 1).then(|| format!("{} restarts", container.restarts)),
        });
        let age = now.duration_since(self.created);
        error.or_else(|| (age >= READY_WITHIN).then(|| format!("{} minutes old", age.as_mins())))
    }
}

fn is_unready(pod: &Pod) -> bool {
    pod.is_active() && !pod.is_ready()
}

/// In the order in which they were found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnreadyReplacements(Vec<UnreadyReplacement>);

impl UnreadyReplacements {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that have turned Ready or gone.
    pub fn ended(&self, cluster: &Cluster) -> Vec<Uid> {
        let ended = self.0.iter().filter(|each| each.pod(cluster).is_none());
        ended.map(|each| each.uid.clone()).collect()
    }

    /// How many are not Ready, and young enough that they may be merely starting.
    pub fn awaited(&self, cluster: &Cluster, now: Timestamp) -> usize {
        let young = self.0.iter().filter(|each| now.duration_since(each.created) < READY_WITHIN);
        young.filter_map(|each| each.pod(cluster)).count()
    }

    /// Each with what is wrong with it.
    pub fn failing(&self, cluster: &Cluster, now: Timestamp) -> Vec<(UnreadyReplacement, String)> {
        self.0.iter().filter_map(|it| Some((it.clone(), it.failure(cluster, now)?))).collect()
    }

    pub(super) fn add(&mut self, replacement: &UnreadyReplacement) {
        self.remove(std::slice::from_ref(&replacement.uid));
        self.0.push(replacement.clone());
        self.0.drain(..self.0.len().saturating_sub(MAX_FOLLOWED));
    }

    pub(super) fn remove(&mut self, uids: &[Uid]) {
        self.0.retain(|each| !uids.contains(&each.uid));
    }

    pub(super) fn prune(&mut self, now: Timestamp) {
        self.0.retain(|each| now.duration_since(each.created) < FOLLOWED_FOR);
    }
}
