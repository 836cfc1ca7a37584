//! Workloads that are surged again and again.
//!
//! Each surge looks like progress, so only their count shows a loop, whatever drives it.

use std::fmt;
use std::time::Duration;

use evictwise_model::{Kind, Name, Timestamp, Uid, Workload};
use serde::{Deserialize, Serialize};

use super::{Slot, after};

/// A longer pause ends a streak. cluster-autoscaler comes back to a node after 13 to 20 minutes.
const LONGEST_PAUSE: Duration = Duration::from_mins(20);
/// Replacing every node moves a pod once or twice, and seldom more often.
const LOOP_AT_SURGES_PER_REPLICA: u32 = 5;
/// After the streak's first surge, so many that Karpenter could see show that they feed each other.
const MAX_UNHIDDEN_PER_REPLICA: u32 = 2;
/// This many fit in the Lease beside the slots.
const MAX_STREAKS: usize = 64;

/// One Deployment's surges that followed each other closely, however they ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Streak {
    pub namespace: Name,
    pub deployment: Name,
    pub deployment_uid: Uid,
    pub replicas: u32,
    pub surges: u32,
    /// The later ones in which admission forbade hiding the released pod from Karpenter.
    #[serde(default)]
    pub unhidden: u32,
    /// The start of the first.
    pub since: Timestamp,
    /// The end of the latest.
    pub latest: Timestamp,
}

impl Streak {
    pub fn workload(&self) -> Workload {
        Workload::new(Kind::Deployment, &self.namespace, &self.deployment)
    }

    fn is_over(&self, now: Timestamp) -> bool {
        now > after(self.latest, LONGEST_PAUSE)
    }

    fn is_loop(&self) -> bool {
        self.surges >= self.replicas.max(1).saturating_mul(LOOP_AT_SURGES_PER_REPLICA)
    }
}

impl fmt::Display for Streak {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let minutes = self.latest.duration_since(self.since).as_mins() + 1;
        write!(f, "{} has been surged {} times in {minutes} min", self.workload(), self.surges)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Streaks(Vec<Streak>);

impl Streaks {
    pub const NONE: Self = Self(Vec::new());

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Counts a surge that has ended, of a Deployment that has so many replicas.
    pub fn count(&mut self, slot: &Slot, replicas: u32, now: Timestamp) {
        let is_same = |streak: &Streak| streak.deployment_uid == slot.deployment_uid;
        // A pause lasts until the next surge's start, and not until its end.
        self.0.retain(|streak| !streak.is_over(if is_same(streak) { slot.started } else { now }));
        if let Some(streak) = self.of(slot) {
            streak.surges = streak.surges.saturating_add(1);
            streak.replicas = replicas;
            streak.latest = now;
            return;
        }
        if self.0.len() >= MAX_STREAKS {
            self.0.sort_by_key(|streak| (streak.is_loop(), streak.surges, streak.latest));
            self.0.remove(0);
        }
        self.0.push(Streak {
            namespace: slot.namespace.clone(),
            deployment: slot.deployment.clone(),
            deployment_uid: slot.deployment_uid.clone(),
            replicas,
            surges: 1,
            unhidden: 0,
            since: slot.started,
            latest: now,
        });
    }

    /// For a surge that has just begun. Karpenter launches a spare node for it, and may then move
    /// the replacement to that node, which starts the next surge.
    pub fn note_unhidden(&mut self, slot: &Slot) {
        if let Some(streak) = self.of(slot) {
            streak.unhidden = streak.unhidden.saturating_add(1);
        }
    }

    /// For a surge that has failed. Karpenter asks again for a pod that has not moved, which is no loop.
    pub fn forget_unhidden(&mut self, slot: &Slot) {
        if let Some(streak) = self.of(slot) {
            streak.unhidden = 0;
        }
    }

    fn of(&mut self, slot: &Slot) -> Option<&mut Streak> {
        self.0.iter_mut().find(|streak| streak.deployment_uid == slot.deployment_uid)
    }

    /// Whether one more of the Deployment's surges in Karpenter's drain would only feed such a loop.
    pub fn feeds_karpenter(&self, deployment: &Uid, now: Timestamp) -> bool {
        let mut own =
            self.0.iter().filter(|it| it.deployment_uid == *deployment && !it.is_over(now));
        own.any(|it| it.unhidden >= it.replicas.max(1).saturating_mul(MAX_UNHIDDEN_PER_REPLICA))
    }

    /// The streaks that are too long for any drain or upgrade to explain, and are not over.
    pub fn loops(&self, now: Timestamp) -> impl Iterator<Item = &Streak> {
        self.0.iter().filter(move |streak| streak.is_loop() && !streak.is_over(now))
    }
}
