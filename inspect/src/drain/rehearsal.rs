//! A drain on paper.
//!
//! kubectl asks for all of a node's pods at once, and again every few seconds for those that were
//! refused. So evictions come in waves, and between two waves the replacements turn Ready. It does
//! not wait for replacements before the next node, so the last wave's are still starting then.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use evictwise_model::{Budget, Cluster, Name, NodeId, Pod, PodId, Volume, WhatIf};
use evictwise_placement::{Prediction, StartBlocker};
use evictwise_planner::plan::paper;
use evictwise_rules::{CallerKind, History, Rule};

use super::{Fate, NodeDrain, PodDrain, fate::foregone_fate, unreachable};
use crate::{Setup, setup::Judgement};

/// The history of a pod for which every hold with a time limit has run out.
const HELD_FOR_EVER: [(Rule, Duration); 2] =
    [(Rule::MinReplicas, Duration::MAX), (Rule::NoNode, Duration::MAX)];

/// Where a replacement without room is put: on no real node, so that its workload still counts it,
/// and not Pending, or every later prediction would try to schedule it again.
const NOWHERE: Name = Name::new_static("(nowhere)");

type BudgetKey = (Name, Name);

pub(super) struct Rehearsal<'a> {
    world: WhatIf<'a>,
    setup: &'a Setup,
    /// Healthy pods that each budget has lost and not got back.
    spent: BTreeMap<BudgetKey, i32>,
    /// Replacements that will turn Ready at the next wait, with the budgets that get a pod back.
    starting: BTreeMap<PodId, Vec<BudgetKey>>,
    /// Replacements that cannot start yet, or have not been looked at.
    stalled: BTreeMap<PodId, Departure>,
    /// The nodes whose turn has come.
    drained: BTreeSet<NodeId>,
}

/// The pod that a replacement stands for.
struct Departure {
    name: Name,
    home: NodeId,
}

impl Departure {
    fn stall(&self, cluster: &Cluster, replacement: PodId) -> Option<StartBlocker> {
        let new = cluster.pod(replacement)?;
        let left = Some(self.home).filter(|home| new.node != Some(*home));
        StartBlocker::by_order(cluster, &new)
            .or_else(|| StartBlocker::away_from(cluster, &new, left?))
    }
}

/// A pod that is still on its node, with its latest refusal.
struct Waiting {
    id: PodId,
    refusal: Option<PodDrain>,
}

impl<'a> Rehearsal<'a> {
    pub fn new(world: WhatIf<'a>, setup: &'a Setup) -> Self {
        Rehearsal {
            world,
            setup,
            spent: BTreeMap::new(),
            starting: BTreeMap::new(),
            stalled: BTreeMap::new(),
            drained: BTreeSet::new(),
        }
    }

    pub fn drain(&mut self, node: NodeId) -> Option<NodeDrain> {
        let home = self.world.node(node)?;
        let name = home.name().clone();
        self.drained.insert(node);
        let mut pods = Vec::from_iter(self.world.pods_on(node));
        pods.sort_by_key(|pod| (&pod.pod.meta.namespace, &pod.pod.meta.name));
        let flags = kubectl_flags(pods.iter().map(|pod| pod.pod));
        let lingering = pods.iter().filter(|pod| unreachable::lingers(pod, &home));
        let lingering = BTreeSet::from_iter(
            lingering.map(|pod| (pod.meta.namespace.clone(), pod.meta.name.clone())),
        );
        let (mut settled, mut waiting) = (Vec::new(), Vec::new());
        for pod in pods {
            match foregone_fate(&pod) {
                Some(fate) => settled.push(PodDrain::new(&self.world, &pod, fate)),
                None => waiting.push(Waiting { id: pod.id, refusal: None }),
            }
        }
        let lapsed = History { held: &HELD_FOR_EVER, ..History::default() };
        while self.wave(&mut waiting, &mut settled, History::default())
            || self.wave(&mut waiting, &mut settled, lapsed)
        {}
        for pod in &mut settled {
            if lingering.contains(&(pod.namespace.clone(), pod.name.clone())) {
                pod.linger_on(&name);
            }
        }
        settled.extend(waiting.into_iter().filter_map(|pod| pod.refusal));
        Some(NodeDrain::new(name, flags, settled))
    }

    /// Lets every replacement start that can, and marks the pods of the rest.
    pub fn finish(mut self, drains: Vec<NodeDrain>) -> Vec<NodeDrain> {
        while !self.stalled.is_empty() && self.wait() {}
        let stalls = BTreeMap::from_iter(self.stalled.iter().filter_map(|(id, old)| {
            let namespace = self.world.pod(*id)?.meta.namespace.clone();
            Some(((namespace, old.name.clone()), old.stall(&self.world, *id)?))
        }));
        let amend = |NodeDrain { name, kubectl_flags, mut pods, .. }| {
            for pod in pods.iter_mut().filter(|pod| pod.fate != Fate::Held) {
                if let Some(stall) = stalls.get(&(pod.namespace.clone(), pod.name.clone())) {
                    pod.fate = Fate::Stalls;
                    (pod.reason, pod.advice) = (Some(format!("It is evicted, but {stall}")), None);
                }
            }
            NodeDrain::new(name, kubectl_flags, pods)
        };
        drains.into_iter().map(amend).collect()
    }

    /// Asks for every waiting pod once. False if nothing changed.
    fn wave(
        &mut self,
        waiting: &mut Vec<Waiting>,
        settled: &mut Vec<PodDrain>,
        history: History,
    ) -> bool {
        let (before, mut has_surged) = (waiting.len(), false);
        waiting.retain_mut(|pod| match self.ask(pod.id, history) {
            Some(refusal) if refusal.fate == Fate::Held => {
                pod.refusal = Some(refusal);
                true
            }
            Some(mut gone) => {
                has_surged |= gone.is_surged();
                gone.rule = gone.rule.or(pod.refusal.as_ref().and_then(|refusal| refusal.rule));
                settled.push(gone);
                false
            }
            None => false,
        });
        self.release();
        let has_started = (has_surged || !waiting.is_empty()) && self.wait();
        has_started || waiting.len() < before
    }

    /// A replacement that is free once stays so, whatever is evicted later.
    fn release(&mut self) {
        self.stalled.retain(|id, old| old.stall(&self.world, *id).is_some());
    }

    /// Lets the replacements that are not stalled turn Ready. False if there were none.
    fn wait(&mut self) -> bool {
        let starting = std::mem::take(&mut self.starting).into_iter();
        let (stalled, free): (BTreeMap<_, _>, _) =
            starting.partition(|(id, _)| self.stalled.contains_key(id));
        self.starting = stalled;
        let has_any = !free.is_empty();
        for (replacement, budgets) in free {
            paper::make_ready(&mut self.world, replacement, self.setup.now);
            self.spend(budgets, -1);
        }
        self.release();
        has_any
    }

    /// Asks for one eviction, and carries it out unless it is held.
    fn ask(&mut self, id: PodId, history: History) -> Option<PodDrain> {
        let pod = self.world.pod(id)?.pod;
        let spent = |budget: &Budget| self.spent.get(&key(budget)).copied().unwrap_or_default();
        let judgement = self.setup.judge(&self.world, pod, CallerKind::Other, history, spent);
        let answer = PodDrain::judged(&self.world, pod, &judgement, &self.drained);
        let Judgement { prediction, .. } = judgement;
        if answer.fate != Fate::Held {
            self.evict(id, &prediction, &answer);
        }
        Some(answer)
    }

    fn evict(&mut self, id: PodId, prediction: &Prediction, answer: &PodDrain) {
        let Some(pod) = self.world.pod(id) else { return };
        let departure = pod.node.map(|home| Departure { name: pod.meta.name.clone(), home });
        self.stalled.remove(&id);
        let was_ready = pod.is_ready();
        let is_missed = was_ready && !answer.is_surged();
        let budgets = Vec::from_iter(self.world.budgets_for(&pod).filter(|_| is_missed).map(key));
        self.spend(budgets.clone(), 1);
        // A pod that is not Ready here is not taken to be cured by moving, unless it was starting.
        let owed = self.starting.remove(&id).or(was_ready.then_some(budgets));
        if answer.fate == Fate::Lost {
            return self.world.remove_pod(id);
        }
        let best = prediction.estimate().nodes().iter().map(|node| (*node, 1.0));
        let node = paper::likeliest(&self.world, best);
        let replacement = paper::replace(&mut self.world, id, prediction, node, self.setup.now);
        match replacement {
            Some(new) if node.is_none() => {
                self.world.edit_pod(new, |pod| pod.node_name = Some(NOWHERE));
            }
            _ => {
                self.starting.extend(replacement.zip(owed));
                self.stalled.extend(replacement.zip(departure));
            }
        }
    }

    fn spend(&mut self, budgets: Vec<BudgetKey>, pods: i32) {
        budgets.into_iter().for_each(|budget| *self.spent.entry(budget).or_default() += pods);
    }
}

/// The model does not tell an emptyDir from a hostPath, for which the flag does no harm.
fn kubectl_flags<'a>(pods: impl Iterator<Item = &'a Pod>) -> Vec<&'static str> {
    let running = pods.filter(|pod| !pod.is_finished() && !pod.is_mirror());
    let (daemons, others): (Vec<&Pod>, Vec<&Pod>) = running.partition(|pod| pod.is_daemon());
    let flags = [
        ("--ignore-daemonsets", !daemons.is_empty()),
        (
            "--delete-emptydir-data",
            others.iter().any(|pod| pod.spec.volumes.contains(&Volume::Local)),
        ),
        ("--force", others.iter().any(|pod| pod.meta.controller().is_none())),
    ];
    flags.into_iter().filter_map(|(flag, is_needed)| is_needed.then_some(flag)).collect()
}

fn key(budget: &Budget) -> BudgetKey {
    (budget.meta.namespace.clone(), budget.meta.name.clone())
}
