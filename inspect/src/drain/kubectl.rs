//! The order in which `kubectl drain` asks for evictions.
//!
//! kubectl asks for all of a node's pods at once, and again every few seconds for those that were
//! refused. So evictions come in rounds, and between two rounds the replacements turn Ready. It does
//! not wait for replacements before the next node, so the last round's are still starting then.

use std::collections::BTreeSet;

use evictwise_model::{Name, NodeId, Pod, PodId, Volume};
use evictwise_rules::CallerKind;
use evictwise_simulation::{Effect, Request, Simulation};

use super::fate::{Answered, fate_without_eviction};
use super::report::{NodeDrain, PodDrain};

/// Cordons all the nodes, then drains one after another. Calls `done` after each.
pub(super) fn drain(
    mut simulation: Simulation,
    nodes: &[NodeId],
    mut done: impl FnMut(),
) -> Vec<NodeDrain> {
    nodes.iter().for_each(|node| simulation.cordon(*node));
    let mut drain = Drain { simulation, drained: BTreeSet::new() };
    let nodes = Vec::from_iter(nodes.iter().filter_map(|it| drain.node(*it)).inspect(|_| done()));
    drain.simulation.settle();
    let report = |DrainedNode { name, kubectl_flags, untouched, answered }| {
        let answered =
            answered.into_iter().map(|pod| pod.finish(&drain.simulation, &drain.drained));
        NodeDrain::new(name, kubectl_flags, untouched.into_iter().chain(answered).collect())
    };
    nodes.into_iter().map(report).collect()
}

struct Drain<'a> {
    simulation: Simulation<'a>,
    /// The nodes whose turn has come.
    drained: BTreeSet<NodeId>,
}

struct DrainedNode {
    name: Name,
    kubectl_flags: Vec<&'static str>,
    /// The pods that need no eviction.
    untouched: Vec<PodDrain>,
    answered: Vec<Answered>,
}

/// A pod that is still on its node.
struct Waiting {
    id: PodId,
    last_answer: Option<Answered>,
}

impl Drain<'_> {
    fn node(&mut self, node: NodeId) -> Option<DrainedNode> {
        let cluster = self.simulation.cluster();
        let name = cluster.node(node)?.name().clone();
        self.drained.insert(node);
        let mut pods = Vec::from_iter(cluster.pods_on(node));
        pods.sort_by_key(|pod| (&pod.pod.meta.namespace, &pod.pod.meta.name));
        let kubectl_flags = kubectl_flags(pods.iter().map(|pod| pod.pod));
        let (mut untouched, mut waiting) = (Vec::new(), Vec::new());
        for pod in pods {
            match fate_without_eviction(cluster, &pod) {
                Some(fate) => untouched.push(fate),
                None => waiting.push(Waiting { id: pod.id, last_answer: None }),
            }
        }

        let first = Request::first(CallerKind::Other);
        let patient = Request { has_outwaited_holds: true, ..first };
        let mut answered = Vec::new();
        while self.round(&mut waiting, &mut answered, first)
            || self.round(&mut waiting, &mut answered, patient)
        {}
        answered.extend(waiting.into_iter().filter_map(|pod| pod.last_answer));
        Some(DrainedNode { name, kubectl_flags, untouched, answered })
    }

    /// Asks for every waiting pod once. False if nothing changed.
    fn round(
        &mut self,
        waiting: &mut Vec<Waiting>,
        gone: &mut Vec<Answered>,
        request: Request,
    ) -> bool {
        let (before, mut has_surged) = (waiting.len(), false);
        waiting.retain_mut(|Waiting { id, last_answer }| {
            let Some(pod) = self.simulation.cluster().pod(*id) else { return false };
            let review = self.simulation.review(pod, request);
            let mut answer = Answered::new(&self.simulation, &pod, &review, &self.drained);
            if review.effect.keeps_pod() {
                *last_answer = Some(answer);
                return true;
            }
            has_surged |= review.effect == Effect::Surged;
            answer.replacement = self.simulation.apply(&review, None);
            gone.push(answer.after(last_answer.take()));
            false
        });
        self.simulation.reconcile();
        let has_started = (has_surged || !waiting.is_empty()) && self.simulation.wait();
        has_started || waiting.len() < before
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
