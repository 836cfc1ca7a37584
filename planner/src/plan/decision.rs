//! The decision on one pod: the cheap tests first, the predictions last.

use evictwise_model::{PodId, PodRef, WhatIf};
use evictwise_placement::{Check, Checks, Landing, Prediction, StartBlocker};
use evictwise_rules::{
    CallerKind, Case, Forecast, History, Outcome, learning::MoveLimit, surge::Slot,
};

use super::{
    Limit, Why, availability,
    cycle::{Progress, Setting},
    evictor,
    landing::{Course, Trial},
    step::Step,
    surges,
};
use crate::policy::EvictionLimits;
use crate::strategy::{Goal, Proposal, Scene};

/// A pod that a strategy wants to go, and whether it may.
pub(super) struct Decision {
    pub reason: String,
    pub goal: Goal,
    pub outcome: Result<Approval, Why>,
}

#[derive(Default)]
pub(super) struct Approval {
    /// None for a pod that is only removed.
    pub course: Option<Course>,
    /// The prediction with every check on, where `course` has some off.
    pub unforced: Option<Prediction>,
    pub has_checks_off: bool,
    /// What it takes from the limits on surges, if it is one.
    pub surge: Option<Slot>,
}

impl Approval {
    /// With every check on.
    pub fn prediction(&self) -> Option<&Prediction> {
        self.unforced.as_ref().or(self.course.as_ref().map(|course| &course.prediction))
    }
}

pub(super) struct Hearing<'a> {
    pub setting: &'a Setting<'a>,
    pub step: &'a Step<'a>,
    pub steps: &'a [Step<'a>],
    pub progress: &'a mut Progress,
}

impl Hearing<'_> {
    /// None if the strategy has nothing against the pod.
    pub fn decide(&mut self, world: &mut WhatIf, id: PodId) -> Option<Decision> {
        let (setting, step) = (self.setting, self.step);
        let scene = setting.scene(world, Some(self.progress.revision));
        let pod = scene.cluster.pod(id).filter(|pod| !pod.meta.terminating && step.covers(pod))?;
        let proposal = step.strategy.propose(scene, pod)?;
        let fit = step.fit_for(&pod);
        let trial = Trial {
            scheduler: setting.input.scheduler,
            step,
            steps: self.steps,
            fit: &fit,
            is_surge: false,
        };
        let outcome = self.weigh(scene, pod, &proposal, trial);
        let (reason, goal) = (proposal.reason.clone(), proposal.goal);
        drop(proposal);

        let outcome = outcome.and_then(|mut approval| {
            let trial = Trial { is_surge: approval.surge.is_some(), ..trial };
            // A forced move claims no knowledge of where its replacement lands.
            let course = approval.course.as_mut().filter(|_| approval.unforced.is_none());
            let holds = course.is_none_or(|course| {
                self.withstands_upsets(world, id, goal, trial, course).is_some()
            });
            if holds { Ok(approval) } else { Err(Why::Deferred) }
        });
        Some(Decision { reason, goal, outcome })
    }

    fn weigh(
        &mut self,
        scene: Scene,
        pod: PodRef,
        proposal: &Proposal,
        trial: Trial,
    ) -> Result<Approval, Why> {
        let (input, step) = (self.setting.input, self.step);
        self.progress.plan.warnings.extend(evictor::annotation_warning(&pod));
        if let Some(shield) = step.protections.shield(scene.cluster, &pod, input.now) {
            return Err(Why::Protected(shield));
        }
        if let Some(limit) = self.exceeded_limit(pod) {
            return Err(Why::Limit(limit));
        }
        if pod.is_finished() {
            return Ok(Approval::default());
        }
        let case = availability::case(scene.cluster, input.guard, &pod, step.availability());
        self.progress
            .plan
            .warnings
            .extend(case.settings.bad_annotations.iter().map(ToString::to_string));
        let moving = case.workload.as_ref().filter(|_| proposal.goal != Goal::Restart);
        if let Some(back_off) =
            moving.and_then(|_| input.memory.back_off(scene.cluster, &pod, input.now))
        {
            return Err(Why::BackOff(back_off));
        }
        // A surge takes nothing from the workload or its budget.
        let need_of_surge = surges::need(&case, input);
        let trial = Trial { is_surge: need_of_surge.is_some(), ..trial };
        if !trial.is_surge {
            self.progress.disruptions.check_quickly(&case)?;
        }
        // A DaemonSet makes no new pod for a node that it may no longer use.
        let is_barred = |home: &evictwise_model::Node| {
            pod.spec.barring_taint(home).is_some() || !pod.spec.selects(home)
        };
        let is_stray_daemon =
            pod.is_daemon() && scene.home(pod).is_some_and(|home| is_barred(&home));
        if !is_stray_daemon {
            trial.screen(scene, pod, proposal)?;
        } else if proposal.goal != Goal::Required {
            return Err(Why::NotReplaced);
        }
        let admit = |cause| surges::admit(&case, cause, input, &self.progress.surges);
        let surge = need_of_surge.map(admit).transpose()?;
        if !trial.is_surge {
            self.progress.disruptions.check(&case, step.availability().max_unavailable)?;
        }
        // A pod that is down already has nothing to lose, and a restart may be its only cure.
        if (pod.is_ready() || proposal.goal != Goal::Restart)
            && let Some(stall) = StartBlocker::by_order(scene.cluster, &pod)
        {
            return Err(Why::Stalls(stall));
        }
        let has_checks_off = trial.fit.checks != Checks::default();
        if is_stray_daemon {
            return Ok(Approval { has_checks_off: true, ..Approval::default() });
        }

        let approval = Approval {
            has_checks_off,
            surge,
            ..self.find_course(scene, pod, proposal, trial, &case)?
        };
        let move_limit = moving.zip(approval.prediction()).map(|(workload, prediction)| {
            (
                input.memory.move_limit(scene.cluster, &pod, prediction),
                self.progress.moved.contains(workload),
            )
        });
        match move_limit {
            Some((MoveLimit::AwaitOutcome, _) | (MoveLimit::OneMove, true)) => {
                Err(Why::AwaitsOutcome)
            }
            _ => Ok(approval),
        }
    }

    fn exceeded_limit(&self, pod: PodRef) -> Option<Limit> {
        let own = EvictionLimits {
            per_node: self.step.strategy.node_limit(),
            ..EvictionLimits::default()
        };
        let Progress { evictions, by_strategy, .. } = &*self.progress;
        evictions
            .exceeded(self.setting.input.policy.limits, pod)
            .or_else(|| by_strategy.exceeded(own, pod))
    }

    /// Checks that are switched off matter only where the move would not be made with them on.
    fn find_course(
        &self,
        scene: Scene,
        pod: PodRef,
        proposal: &Proposal,
        trial: Trial,
        case: &Case,
    ) -> Result<Approval, Why> {
        let attempt = |checks: &Checks| {
            trial.check_volumes(scene.cluster, pod, proposal.goal, checks)?;
            let prediction = trial.predict(scene.cluster, pod, checks);
            let course = trial.judge(scene, pod, proposal, prediction, checks)?;
            if checks.is_on(Check::Volumes) {
                course.check_attachment(scene.cluster, pod)?;
            }
            Ok(course)
        };
        let all = Checks::default();
        let strict = attempt(&all);
        if strict.is_ok() || trial.is_surge || trial.fit.checks == all {
            return Ok(Approval { course: Some(strict?), ..Approval::default() });
        }
        let course = attempt(&trial.fit.checks)?;
        if availability::awaits_replacement(case) {
            return Err(Why::AwaitsReplacement);
        }
        let unforced = trial.predict(scene.cluster, pod, &all);
        let forecast = || Forecast::new(scene.cluster, &pod, &unforced);
        match case
            .apply_rules(CallerKind::RestartingRebalancer, History::default(), forecast)
            .outcome
        {
            Outcome::Refused(refusal) => Err(Why::Rule(refusal)),
            _ => Ok(Approval {
                course: Some(course),
                unforced: Some(unforced),
                ..Approval::default()
            }),
        }
    }

    /// Adds to the course the nodes that the replacement would land on in those other cases.
    fn withstands_upsets(
        &self,
        world: &mut WhatIf,
        id: PodId,
        goal: Goal,
        trial: Trial,
        course: &mut Course,
    ) -> Option<()> {
        // Among over a hundred nodes that fit, chance is already counted, and one move changes little.
        if matches!(course.prediction.estimate(), Landing::Sampled(_) | Landing::NotReplaced) {
            return Some(());
        }
        let (setting, trail, all) = (self.setting, &self.progress.trail, Checks::default());
        let judge = |world: &WhatIf, prediction: Prediction| {
            let (scene, pod) = (setting.scene(world, None), world.pod(id)?);
            let proposal = self.step.strategy.propose(scene, pod)?;
            trial.judge(scene, pod, &proposal, prediction, &all).ok().map(|course| course.nodes)
        };
        let predict = |world: &WhatIf| Some(trial.predict(world, world.pod(id)?, &all));

        let mut other = world.nested();
        let slow = if trail.slow_down(&mut other) { predict(&other) } else { None };
        drop(other);
        // A restart can wait for room, and it may take its own node back.
        if let Some(slow) =
            slow.filter(|slow| goal != Goal::Restart || *slow.estimate() != Landing::Nowhere)
        {
            let nodes = judge(world, slow)?;
            let fits = |node: &_| {
                course.prediction.result.feasible.contains(node) || course.nodes.contains(node)
            };
            nodes.iter().all(fits).then_some(())?;
            course.nodes.extend(nodes);
        }

        let mut other = world.nested();
        if trail.break_ties(&mut other, course) {
            course.nodes.extend(judge(&other, predict(&other)?)?);
        }
        drop(other);
        (!trail.is_spoiled_by(world, trial.scheduler, id, course, setting.input.now)).then_some(())
    }
}
