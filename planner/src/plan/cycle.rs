//! One cycle: each strategy in turn, and each of its candidates.

use std::{borrow::Cow, ops::ControlFlow};

use evictwise_model::{Cluster, Pod, PodId, PodRef, WhatIf, Workload};
use evictwise_placement::Landing;
use evictwise_rules::surge::{Slots, is_marked};
use foldhash::HashSet;

use super::{
    Answer, Basis, Destination, Executor, Input, Limit, Move, NodeLoad, Origin, Plan, PodKey,
    Skipped, Stay, Why,
    availability::Disruptions,
    decision::{Approval, Decision, Hearing},
    limits::Evictions,
    paper,
    step::Step,
    upsets::Trail,
};
use crate::strategy::{Goal, Scene, Sight};
use crate::usage::Usage;

/// What a scene shows besides the cluster.
pub(super) struct Setting<'a> {
    pub input: &'a Input<'a>,
    /// Measured load follows the pods that move.
    pub usage: Cow<'a, Usage>,
    sight: Sight,
}

impl Setting<'_> {
    pub fn scene<'s>(&'s self, cluster: &'s Cluster, revision: Option<usize>) -> Scene<'s> {
        Scene { cluster, now: self.input.now, usage: &self.usage, sight: &self.sight, revision }
    }
}

/// What the cycle has done so far.
#[derive(Default)]
pub(super) struct Progress {
    pub plan: Plan,
    /// Counts the changes made on paper.
    pub revision: usize,
    pub evictions: Evictions,
    /// Those of the strategy whose turn it is.
    pub by_strategy: Evictions,
    pub disruptions: Disruptions,
    pub surges: Slots,
    pub moved: HashSet<Workload>,
    pub trail: Trail,
    /// Pods that exist only on paper, or whose eviction is under way.
    off_limits: HashSet<PodId>,
    /// The replacements that can be expected to start.
    pub starting: Vec<PodId>,
}

pub(super) struct Cycle<'a> {
    pub setting: Setting<'a>,
    pub progress: Progress,
}

impl<'a> Cycle<'a> {
    pub fn run(
        world: &mut WhatIf,
        input: &'a Input<'a>,
        usage: Cow<'a, Usage>,
        executor: &mut dyn Executor,
    ) -> Self {
        let sight = Sight::new(world, input.policy.node_selector.as_ref());
        let mut cycle =
            Self { setting: Setting { input, usage, sight }, progress: Progress::default() };
        cycle.progress.plan.nodes = NodeLoad::of_all(world);
        for pod in world.resolve(input.under_way) {
            cycle.progress.evictions.count(pod);
            cycle.progress.off_limits.insert(pod.id);
        }

        let steps = cycle.prepare(world);
        let mut flow = ControlFlow::Continue(());
        for step in &steps {
            if let ControlFlow::Break(reason) = flow {
                cycle.skip(step.origin.clone(), reason);
                continue;
            }
            executor.strategy_started(&step.origin);
            flow = cycle.take_turn(world, step, &steps, executor);
            executor.strategy_finished(&step.origin);
        }

        let Plan { moves, stays, nodes, .. } = &mut cycle.progress.plan;
        let moved: HashSet<&PodKey> = moves.iter().map(|each| &each.pod).collect();
        stays.retain(|stay| !moved.contains(&stay.pod));
        nodes.iter_mut().for_each(|node| node.update(world));
        cycle
    }

    fn prepare(&mut self, cluster: &Cluster) -> Vec<Step<'a>> {
        let (input, mut steps) = (self.setting.input, Vec::new());
        for (profile, config) in input.policy.steps() {
            match Step::new(self.setting.scene(cluster, Some(0)), profile, config, input.plugins) {
                Ok(step) => steps.push(step),
                Err(reason) => self.skip(Origin::of(profile, config), &reason),
            }
        }
        steps
    }

    fn skip(&mut self, origin: Origin, reason: &str) {
        self.progress.plan.skipped.push(Skipped { origin, reason: reason.to_owned() });
    }

    /// Breaks with the reason why no further strategy gets a turn.
    fn take_turn(
        &mut self,
        world: &mut WhatIf,
        step: &Step,
        steps: &[Step],
        executor: &mut dyn Executor,
    ) -> ControlFlow<&'static str> {
        self.progress.by_strategy = Evictions::default();
        self.progress.disruptions.begin_strategy();
        let scene = self.setting.scene(world, Some(self.progress.revision));
        let candidates = step
            .strategy
            .candidates(scene)
            .map(|pods| Vec::from_iter(pods.iter().map(|pod| pod.id)));
        let candidates = candidates.inspect_err(|reason| self.skip(step.origin.clone(), reason));
        for id in candidates.unwrap_or_default() {
            let is_in_mid_surge = world.pod(id).is_some_and(|pod| is_marked(&pod));
            if is_in_mid_surge || self.progress.off_limits.contains(&id) {
                continue;
            }
            let mut hearing =
                Hearing { setting: &self.setting, step, steps, progress: &mut self.progress };
            if let Some(decision) = hearing.decide(world, id) {
                self.carry_out(world, id, &step.origin, decision, executor)?;
            }
        }
        ControlFlow::Continue(())
    }

    fn carry_out(
        &mut self,
        world: &mut WhatIf,
        id: PodId,
        origin: &Origin,
        decision: Decision,
        executor: &mut dyn Executor,
    ) -> ControlFlow<&'static str> {
        let Some(pod) = world.pod(id) else { return ControlFlow::Continue(()) };
        let Decision { reason, goal, outcome } = decision;
        let approval = match outcome {
            Ok(approval) => approval,
            Err(why) => return self.stay(world, pod, origin, reason, why),
        };
        let planned = describe(world, pod, origin, reason, goal, &approval);
        match executor.evict(
            &planned,
            Basis { cluster: world, pod: pod.pod, prediction: approval.prediction() },
        ) {
            Answer::Stop => return ControlFlow::Break("the cycle was stopped"),
            Answer::Refused(answer) => {
                return self.stay(world, pod, origin, planned.reason, Why::Refused(answer));
            }
            Answer::NotSurged(answer) => {
                return self.stay(world, pod, origin, planned.reason, Why::NotSurged(answer));
            }
            Answer::Gone => {}
            answer @ (Answer::Evicted | Answer::UnderWay | Answer::Unclear) => {
                self.progress.evictions.count(pod);
                self.progress.by_strategy.count(pod);
                self.progress.moved.extend(planned.workload.clone());
                self.progress.plan.moves.extend((answer != Answer::Unclear).then_some(planned));
            }
        }
        self.move_on_paper(world, id, pod.pod.clone(), goal, &approval);
        ControlFlow::Continue(())
    }

    fn stay(
        &mut self,
        cluster: &Cluster,
        pod: PodRef,
        origin: &Origin,
        reason: String,
        why: Why,
    ) -> ControlFlow<&'static str> {
        let is_last = why == Why::Limit(Limit::Total);
        self.progress.plan.stays.push(Stay {
            pod: PodKey::of(&pod),
            workload: cluster.workload_of(&pod),
            node: pod.node_name.clone().unwrap_or_default(),
            origin: origin.clone(),
            reason,
            why,
        });
        if is_last {
            ControlFlow::Break("maxNoOfPodsToEvictTotal is reached")
        } else {
            ControlFlow::Continue(())
        }
    }

    fn move_on_paper(
        &mut self,
        world: &mut WhatIf,
        id: PodId,
        old: Pod,
        goal: Goal,
        approval: &Approval,
    ) {
        let progress = &mut self.progress;
        progress.revision += 1;
        match &approval.surge {
            Some(slot) => progress.surges.insert(slot),
            None => progress.disruptions.record(world, &old),
        }
        let Some(course) = &approval.course else { return world.remove_pod(id) };
        let new =
            paper::replace(world, id, &course.prediction, course.seat, self.setting.input.now);
        if self.setting.usage.metrics_server.is_some()
            && let Some(measured) = &mut self.setting.usage.to_mut().metrics_server
        {
            measured.follow(&old, new.and_then(|new| world.pod(new)).map(|new| new.pod));
        }
        let Some(new) = new else { return };
        progress.off_limits.insert(new);
        if approval.unforced.is_none() {
            progress.starting.push(new);
            if !matches!(course.prediction.estimate(), Landing::Sampled(_)) {
                progress.trail.push(world, old, new, course, goal == Goal::Restart);
            }
        }
    }
}

fn describe(
    cluster: &Cluster,
    pod: PodRef,
    origin: &Origin,
    reason: String,
    goal: Goal,
    approval: &Approval,
) -> Move {
    let course = approval.course.as_ref();
    let to = course.and_then(|course| Some(cluster.node(course.seat?)?.name().clone()));
    let landing = match (approval.prediction(), &to) {
        (Some(_), Some(node)) if approval.unforced.is_some() => {
            format!("{node} at best, with checks off")
        }
        (Some(prediction), _) => {
            let nodes = prediction.estimate().describe(cluster);
            prediction
                .landing()
                .map_or_else(|doubt| format!("probably {nodes}, though {doubt}"), |_| nodes.clone())
        }
        (None, _) => "removed".to_owned(),
    };
    Move {
        pod: PodKey::of(&pod),
        workload: cluster.workload_of(&pod),
        from: pod.node_name.clone().unwrap_or_default(),
        to,
        landing,
        destination: approval.prediction().map(|prediction| Destination::new(cluster, prediction)),
        origin: origin.clone(),
        reason,
        is_restart: goal == Goal::Restart,
        lifts_same_node: approval.has_checks_off,
        is_forced: approval.unforced.is_some(),
        is_surge: approval.surge.is_some(),
    }
}
