//! What has been learned.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use evictwise_model::{Name, Pod, Timestamp, Workload};
use evictwise_placement::{Prediction, SchedulerConfig};
use serde::{Deserialize, Serialize};

use super::{
    BackOff, Following, Mismatch, Observation, Sample, evidence::Evidence, fitting,
    setback::Setback,
};

const MAX_SETBACK_BYTES: usize = 100_000;
const MAX_SCHEDULERS: usize = 8;

/// The default knows nothing, and changes no decision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Sorted by workload.
    setbacks: Vec<Setback>,
    schedulers: BTreeMap<Name, Evidence>,
    #[serde(skip)]
    awaited: BTreeSet<Workload>,
}

/// A change to a [`Memory`]. After a conflict in storage it is applied again, to the newer one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lesson {
    Outcome(Box<Observation>),
    Placement(Sample),
    /// The descheduler begins a cycle.
    Cycle,
}

/// How careful the descheduler must be in moving a workload's pods. Restarts are not moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restraint {
    None,
    /// The landing cannot be trusted: move one pod in this cycle at most, and see.
    OneMove,
    /// It has made that one move, whose outcome is still open.
    AwaitOutcome,
    BackOff(BackOff),
}

impl Memory {
    pub fn learn(&mut self, lesson: &Lesson, config: &SchedulerConfig) {
        match lesson {
            Lesson::Outcome(observation) => {
                self.learn_outcome(observation);
                observation.sample.iter().for_each(|sample| self.learn_sample(sample, config));
            }
            Lesson::Placement(sample) => self.learn_sample(sample, config),
            Lesson::Cycle => self.setbacks.iter_mut().for_each(Setback::begin_cycle),
        }
    }

    /// Forgets what is old or was learned under another configuration, and then the oldest
    /// setbacks until the rest can be stored.
    pub fn tidy(&mut self, config: &SchedulerConfig, now: Timestamp) {
        self.schedulers.retain(|name, evidence| evidence.holds_for(config, name, now));
        self.setbacks.retain(|setback| !setback.is_forgotten(now));
        self.setbacks.sort_by_key(|setback| (setback.futile == 0, Reverse(setback.seen)));
        self.setbacks.truncate(fitting(self.setbacks.iter(), MAX_SETBACK_BYTES));
        self.setbacks.sort_by(|one, other| one.workload.cmp(&other.workload));
    }

    /// Takes note of the moves whose outcome is still open. They are not stored with it.
    #[must_use]
    pub fn awaiting(self, following: &Following) -> Self {
        let moves = following.iter().filter(|eviction| eviction.wants_move);
        Memory { awaited: moves.map(|eviction| eviction.workload.clone()).collect(), ..self }
    }

    /// Needs no prediction, so it can spare one.
    pub fn back_off(&self, workload: &Workload, now: Timestamp) -> Option<BackOff> {
        self.setback(workload)?.back_off(now)
    }

    pub fn restraint(
        &self,
        workload: &Workload,
        pod: &Pod,
        prediction: &Prediction,
        now: Timestamp,
    ) -> Restraint {
        match self.back_off(workload, now) {
            Some(back_off) => Restraint::BackOff(back_off),
            None if self.trusts(pod, prediction) && self.setback(workload).is_none() => {
                Restraint::None
            }
            None if self.awaited.contains(workload) => Restraint::AwaitOutcome,
            None => Restraint::OneMove,
        }
    }

    /// Whether the prediction is free of doubt, and rests on no scores that are known to be off.
    pub fn trusts(&self, pod: &Pod, prediction: &Prediction) -> bool {
        let is_off = || self.mismatch(&pod.spec.scheduler_name).is_some();
        prediction.landing().is_ok() && !(prediction.rests_on_scores() && is_off())
    }

    /// How much longer the workload's pods on this node are taken to come back, if they have done
    /// so repeatedly.
    pub fn keeps_returning(
        &self,
        workload: &Workload,
        node: &Name,
        now: Timestamp,
    ) -> Option<Duration> {
        self.setback(workload)?.keeps_returning_to(node, now)
    }

    pub fn mismatches(&self) -> impl Iterator<Item = Mismatch> {
        self.schedulers.iter().filter_map(|(name, evidence)| evidence.mismatch(name))
    }

    /// The workloads whose last eviction was futile.
    pub fn futile_workloads(&self) -> usize {
        self.setbacks.iter().filter(|setback| setback.futile > 0).count()
    }

    fn mismatch(&self, scheduler: &Name) -> Option<Mismatch> {
        self.schedulers.get(scheduler)?.mismatch(scheduler)
    }

    fn setback(&self, workload: &Workload) -> Option<&Setback> {
        self.setbacks.get(self.find(workload).ok()?)
    }

    fn find(&self, workload: &Workload) -> Result<usize, usize> {
        self.setbacks.binary_search_by(|setback| setback.workload.cmp(workload))
    }

    fn learn_outcome(&mut self, observation: &Observation) {
        let eviction = &observation.eviction;
        if !eviction.wants_move {
            return;
        }
        match (self.find(&eviction.workload), observation.was_foreseen) {
            // A move that worked wipes the slate, unless a sibling's failed alongside it.
            (Ok(index), true) => {
                let has_moved = observation.landed.is_some() && !observation.came_back();
                if has_moved && !self.setbacks[index].is_known_to_fail_after(eviction.time) {
                    self.setbacks.remove(index);
                }
            }
            (Err(_), true) => {}
            (Ok(index), false) => self.setbacks[index].note(observation),
            (Err(index), false) => {
                let mut setback = Setback::new(eviction.workload.clone(), observation.time);
                setback.note(observation);
                self.setbacks.insert(index, setback);
            }
        }
    }

    fn learn_sample(&mut self, sample: &Sample, config: &SchedulerConfig) {
        let name = &sample.scheduler;
        if self.schedulers.len() < MAX_SCHEDULERS || self.schedulers.contains_key(name) {
            let evidence = self.schedulers.entry(name.clone());
            evidence.or_insert_with(|| Evidence::new(config, name)).add(sample);
        }
    }
}
