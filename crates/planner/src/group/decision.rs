//! The decision on one pod: the cheap tests first, the predictions last.

use std::collections::BTreeSet;

use evictwise_model::{Cluster, Node, NodeId, PodId, PodRef};
use evictwise_placement::{Checks, Landing, Prediction, Predictor, SchedulerConfig};
use evictwise_rules::{
    CallerKind, Case, Forecast, History, NoNodeAction, Outcome, learning::MoveLimit,
    surge::Obstacle,
};
use evictwise_simulation::{Effect, Request, Review, Shortage, Simulation};

use super::{
    approval::{Approval, Method},
    availability,
    landing::{LandingCheck, TargetNodes},
    leaving::{Answers, Errand, LeaveCheck, Way, is_leaving},
    protections,
    state::CycleState,
};
use crate::plan::{Input, SkipReason};
use crate::policy::Fit;
use crate::strategy::{EnabledStrategy, Goal, Proposal, Scene};

pub(crate) enum Decision {
    /// The strategy has nothing against the pod, or it is on its way out already.
    NotProposed,
    Move(Box<Approval>),
    /// `reason` is what the strategy has against it.
    Stay {
        reason: String,
        why: SkipReason,
    },
}

/// Decides on the pods that one strategy proposes.
pub(crate) struct Evaluator<'a> {
    pub input: &'a Input<'a>,
    pub strategy: &'a EnabledStrategy<'a>,
    /// Every strategy of the cycle, this one included.
    pub strategies: &'a [EnabledStrategy<'a>],
    pub state: &'a CycleState<'a>,
    pub answers: &'a mut Answers,
    pub warnings: &'a mut BTreeSet<String>,
    pub errand: Errand,
    /// The node that a group steers the pod to.
    pub only_to: Option<NodeId>,
}

impl<'a> Evaluator<'a> {
    /// The simulation is as it was afterwards.
    pub fn decide(&mut self, simulation: &mut Simulation, id: PodId) -> Decision {
        let strategy = self.strategy;
        let scene = self.state.scene(simulation.cluster());
        let is_due = |pod: &PodRef| {
            !is_leaving(pod) && !self.state.ignored_pods.contains(&id) && strategy.covers(pod)
        };
        let pod = scene.cluster.pod(id).filter(is_due);
        let Some((pod, proposal)) = pod.and_then(|pod| Some((pod, self.proposal(scene, pod)?)))
        else {
            return Decision::NotProposed;
        };
        let fit = strategy.fit_for(&pod);
        let check = self.landing_check(&simulation.setup().scheduler, &fit);
        let reason = proposal.reason.clone();
        let goal = proposal.goal;
        let method = match self.choose_method(simulation, scene, pod, &proposal, check) {
            Ok(method) => method,
            Err(why) => return Decision::Stay { reason, why },
        };
        drop(proposal);

        let planned = method.describe(scene.cluster, pod, reason, goal, check);
        let review_and_targets = match method {
            Method::Removal => None,
            // A forced move claims no knowledge of where its replacement lands.
            Method::ForcedEviction(review, targets) => Some((review, targets)),
            Method::Eviction(review, targets) | Method::Surge(review, targets) => {
                match self.targets_in_any_order(simulation, &review, targets, goal, check) {
                    Some(targets) => Some((review, targets)),
                    None => {
                        return Decision::Stay {
                            reason: planned.reason,
                            why: SkipReason::Deferred,
                        };
                    }
                }
            }
        };
        Decision::Move(Box::new(Approval { pod: id, planned, review_and_targets }))
    }

    /// The node that the pod of a group would land on in its turn, and whether it is steered there.
    pub fn try_landing(
        &mut self,
        simulation: &Simulation,
        id: PodId,
    ) -> Result<(NodeId, bool), SkipReason> {
        let scene = self.state.scene(simulation.cluster());
        let pod = scene.cluster.pod(id).ok_or(SkipReason::Leaving)?;
        let proposal = self.proposal(scene, pod).ok_or(SkipReason::Leaving)?;
        let awaits_own_move = || {
            let workload = scene.cluster.workload_of(&pod);
            workload.is_some_and(|workload| self.state.moves_in_flight(&workload) > 0)
        };
        let leave = self.leave_check(simulation);
        let way = match leave.may_leave(pod, self.errand, proposal.goal, self.answers) {
            Err(why) if why.is_temporary() && awaits_own_move() => Way::Eviction,
            answer => answer?,
        };
        if let Some(shortage) = simulation.quota_shortage(&pod, way == Way::Surge) {
            return Err(SkipReason::Quota(shortage));
        }
        let fit = self.strategy.fit_for(&pod);
        let check = self.landing_check(&simulation.setup().scheduler, &fit);
        let prediction = self.predict(simulation, pod, way, &proposal, check);
        let targets = check.targets(scene, pod, &proposal, &prediction, &Checks::default())?;
        Ok((targets.likeliest.ok_or(SkipReason::NotReplaced)?, prediction.is_steered()))
    }

    fn leave_check<'s>(&self, simulation: &'s Simulation) -> LeaveCheck<'s>
    where
        'a: 's,
    {
        LeaveCheck { simulation, input: self.input, strategy: self.strategy, state: self.state }
    }

    fn landing_check<'s>(&self, scheduler: &'s SchedulerConfig, fit: &'s Fit) -> LandingCheck<'s>
    where
        'a: 's,
    {
        LandingCheck {
            scheduler,
            strategy: self.strategy,
            strategies: self.strategies,
            fit,
            reserved: &self.state.groups.reserved,
            errand: self.errand,
            only_to: self.only_to,
        }
    }

    /// The pod of a group needs no proposal: its group is the reason.
    fn proposal<'s>(&self, scene: Scene<'s>, pod: PodRef<'s>) -> Option<Proposal<'s>>
    where
        'a: 's,
    {
        let proposal = match self.strategy.plugin.propose(scene, pod) {
            None if self.errand != Errand::Single => Proposal::preferred("", |_| true),
            proposal => proposal?,
        };
        Some(match self.only_to {
            Some(node) => proposal.only_to(node),
            None => proposal,
        })
    }

    /// Where the replacement lands, steered to the best useful node if that is possible.
    fn predict(
        &self,
        simulation: &Simulation,
        pod: PodRef,
        way: Way,
        proposal: &Proposal,
        check: LandingCheck,
    ) -> Prediction {
        let predict = |predictor: Predictor| match way {
            Way::Surge => predictor.predict_surge(&pod),
            _ => predictor.predict_eviction(&pod),
        };
        // An operator places the target of a migration itself.
        let may_steer = self.input.can_steer(simulation.setup(), &pod)
            && way != Way::Migration
            && (self.errand == Errand::Trial || self.state.may_steer_more(self.input));
        if !may_steer {
            return predict(simulation.predictor());
        }
        let prediction = predict(simulation.predictor().nominated_to(self.only_to));
        let scene = self.state.scene(simulation.cluster());
        let node = (prediction.can_be_steered())
            .then(|| check.best_useful_node(scene, pod, proposal, &prediction.result));
        match node.flatten() {
            Some(node) => prediction.steered_to(node),
            None if self.only_to.is_some() => predict(simulation.predictor()),
            None => prediction,
        }
    }

    fn choose_method(
        &mut self,
        simulation: &Simulation,
        scene: Scene,
        pod: PodRef,
        proposal: &Proposal,
        check: LandingCheck,
    ) -> Result<Method, SkipReason> {
        let cluster = scene.cluster;
        let setup = simulation.setup();
        self.warnings.extend(protections::annotation_warning(&pod));
        let leave = self.leave_check(simulation);
        let way = match leave.may_leave(pod, self.errand, proposal.goal, self.answers) {
            Ok(Way::Removal) => return Ok(Method::Removal),
            Err(why @ (SkipReason::Protected(_) | SkipReason::Limit(_))) => return Err(why),
            way => way,
        };
        let case = leave.case(pod.pod);
        self.warnings.extend(case.settings.bad_annotations.iter().map(ToString::to_string));
        let way = match way {
            Ok(way) => way,
            Err(why) => return Err(self.most_lasting(why, scene, pod, proposal, check)),
        };

        // A DaemonSet makes no new pod for a node that it may no longer use.
        let is_barred =
            |node: &Node| pod.spec.barring_taint(node).is_some() || !pod.spec.selects(node);
        if pod.is_daemon() && scene.home(pod).is_some_and(|home| is_barred(&home)) {
            let is_required = proposal.goal == Goal::FixHardConstraint;
            return if is_required { Ok(Method::Removal) } else { Err(SkipReason::NotReplaced) };
        }
        check.rule_out_cheaply(scene, pod, proposal)?;
        let prediction = self.predict(simulation, pod, way, proposal, check);
        let caller = match check.lifts_same_node(proposal.goal) {
            true => CallerKind::SameNodeExemptRebalancer,
            false => CallerKind::Rebalancer,
        };
        let steer_to = prediction.estimate().nodes().first().filter(|_| prediction.is_steered());
        let request = Request { steer_to: steer_to.copied(), ..Request::first_attempt(caller) };
        let method = match way {
            Way::Migration => {
                let targets =
                    check.targets(scene, pod, proposal, &prediction, &Checks::default())?;
                let review = simulation.review_deletion(pod).ok_or(SkipReason::NotReplaced)?;
                Method::Eviction(review, targets)
            }
            Way::Surge => {
                let review = simulation.review(pod, request);
                if review.verdict.is_refused() {
                    Self::approve_surge(simulation, scene, pod, proposal, check, review)?
                } else {
                    // The guard lets the pod go without a surge, so the policy's floor has to.
                    leave.check_floor(&case)?;
                    let prediction = self.predict(simulation, pod, Way::Eviction, proposal, check);
                    self.approve_eviction(simulation, proposal, check, &case, request, prediction)?
                }
            }
            Way::Eviction | Way::Removal => {
                self.approve_eviction(simulation, proposal, check, &case, request, prediction)?
            }
        };

        let is_restart = proposal.goal == Goal::Restart;
        let workload_to_move = case.workload.as_ref().filter(|_| !is_restart);
        let must_wait =
            workload_to_move.zip(method.prediction()).is_some_and(|(workload, prediction)| {
                match setup.descheduler_memory.move_limit(cluster, &pod, prediction) {
                    MoveLimit::None => false,
                    MoveLimit::OneMove => self.state.moved_workloads.contains(workload),
                    MoveLimit::AwaitOutcome => true,
                }
            });
        if must_wait { Err(SkipReason::AwaitsOutcome) } else { Ok(method) }
    }

    /// Chooses the reason to report. "No better node" is more useful than "its workload cannot
    /// spare it", but costs a search, so it is not checked for every pod of a large workload.
    fn most_lasting(
        &mut self,
        why: SkipReason,
        scene: Scene,
        pod: PodRef,
        proposal: &Proposal,
        check: LandingCheck,
    ) -> SkipReason {
        let is_about_floor = why.is_temporary() && !matches!(why, SkipReason::DisruptionBudget(_));
        if is_about_floor
            && self.errand == Errand::Single
            && let Some(workload) = scene.cluster.workload_of(&pod)
            && !self.answers.with_better_node.contains(&workload)
        {
            if let Err(lasting) = check.rule_out_cheaply(scene, pod, proposal) {
                return lasting;
            }
            self.answers.with_better_node.insert(workload);
        }
        why
    }

    fn approve_surge(
        simulation: &Simulation,
        scene: Scene,
        pod: PodRef,
        proposal: &Proposal,
        check: LandingCheck,
        review: Review,
    ) -> Result<Method, SkipReason> {
        let all_checks = Checks::default();
        // Where the guard objects to the landing, the planner's own reason is the more exact.
        if let Some(
            Obstacle::SameNode { .. } | Obstacle::NoRoom { .. } | Obstacle::BlockedByOldPod { .. },
        ) = review.verdict.refusal().and_then(|refusal| refusal.obstacle.as_ref())
        {
            check.targets(
                scene,
                pod,
                proposal,
                &simulation.predictor().predict_surge(&pod),
                &all_checks,
            )?;
        }
        let targets = check.targets(scene, pod, proposal, accepted(&review)?, &all_checks)?;
        Ok(Method::Surge(review, targets))
    }

    /// Checks that are switched off matter only where the move would not be made with them on.
    fn approve_eviction(
        &self,
        simulation: &Simulation,
        proposal: &Proposal,
        check: LandingCheck,
        case: &Case,
        mut request: Request,
        prediction: Prediction,
    ) -> Result<Method, SkipReason> {
        let scene = self.state.scene(simulation.cluster());
        let all_checks = Checks::default();
        let meta = &case.pod.meta;
        let pod =
            scene.cluster.pod_named(&meta.namespace, &meta.name).ok_or(SkipReason::Leaving)?;
        let strict = check.targets(scene, pod, proposal, &prediction, &all_checks);
        let is_forced = strict.is_err() && check.fit.checks != all_checks;
        let targets = if is_forced {
            let lenient =
                simulation.predictor().with_checks(&check.fit.checks).predict_eviction(&pod);
            let targets = check.targets(scene, pod, proposal, &lenient, &check.fit.checks)?;
            if availability::awaits_replacement(case, scene.now) {
                return Err(SkipReason::AwaitsReplacement);
            }
            // The guard's `noNode: deny` binds the descheduler whether or not a guard runs.
            let forecast = || Forecast::new(scene.cluster, &pod, &prediction);
            let verdict = case.apply_rules(request.caller, History::default(), forecast);
            if let Outcome::Refused(refusal) = verdict.outcome {
                return Err(SkipReason::Rule(refusal));
            }
            targets
        } else {
            strict?
        };
        // With `noNode: deny`, the guard does not count on the room of pods that are still stopping.
        let feasible = &prediction.result.feasible;
        if case.settings.no_node == NoNodeAction::Deny
            && !feasible.is_empty()
            && feasible.iter().all(|node| self.state.sources.contains(node))
        {
            return Err(SkipReason::Deferred);
        }
        if !simulation.guard_for(&pod).is_certain() {
            // No guard was found, so only budgets and quotas are known to refuse.
            request.caller = CallerKind::Exempt;
        }
        let review = simulation.review_predicted(pod, request, prediction);
        accepted(&review)?;
        Ok(if is_forced {
            Method::ForcedEviction(review, targets)
        } else {
            Method::Eviction(review, targets)
        })
    }

    /// Adds the nodes that the replacement would land on if the recent moves were slow, or their
    /// ties fell the other way. None if the move would then be useless, or would spoil one of them.
    fn targets_in_any_order(
        &self,
        simulation: &mut Simulation,
        review: &Review,
        mut targets: TargetNodes,
        goal: Goal,
        check: LandingCheck,
    ) -> Option<TargetNodes> {
        let planned = review.prediction.as_ref()?;
        // Among over a hundred nodes that fit, chance is already counted, and one move changes little.
        if matches!(planned.estimate(), Landing::Sampled(_) | Landing::NotReplaced) {
            return Some(targets);
        }
        let recent = &self.state.recent_moves;
        let all_checks = Checks::default();
        let steered_to = targets.likeliest.filter(|_| planned.is_steered());
        let predict = |cluster: &Cluster| {
            let predictor = check.predictor(cluster).nominated_to(steered_to);
            let pod = cluster.pod(review.pod)?;
            Some(if review.verdict.starts_surge() {
                predictor.predict_surge(&pod)
            } else {
                predictor.predict_eviction(&pod)
            })
        };
        let useful_nodes = |cluster: &Cluster, prediction: Prediction| {
            let scene = self.state.uncached_scene(cluster);
            let pod = cluster.pod(review.pod)?;
            let proposal = self.proposal(scene, pod)?;
            check
                .useful_nodes(scene, pod, &proposal, &prediction, &all_checks)
                .ok()
                .map(|it| it.nodes)
        };

        let slow = recent.if_still_terminating(simulation).and_then(|cluster| predict(&cluster));
        if planned.is_steered() {
            let fits = |other: Prediction| {
                other.can_be_steered()
                    && targets.nodes.iter().all(|it| other.result.feasible.contains(it))
            };
            let tied = recent.if_ties_fall_on(&targets, simulation).and_then(|it| predict(&it));
            let is_sure = slow.into_iter().chain(tied).all(fits)
                && !recent.are_spoiled_by(review, &targets, simulation);
            return is_sure.then_some(targets);
        }
        // A restart can wait for room, and it may take its own node back.
        if let Some(slow) =
            slow.filter(|slow| goal != Goal::Restart || *slow.estimate() != Landing::Nowhere)
        {
            let nodes = useful_nodes(simulation.cluster(), slow)?;
            let fits =
                |node: &_| planned.result.feasible.contains(node) || targets.nodes.contains(node);
            nodes.iter().all(fits).then_some(())?;
            targets.nodes.extend(nodes);
        }
        if let Some(cluster) = recent.if_ties_fall_on(&targets, simulation) {
            targets.nodes.extend(useful_nodes(&cluster, predict(&cluster)?)?);
        }
        (!recent.are_spoiled_by(review, &targets, simulation)).then_some(targets)
    }
}

/// The prediction, unless the guard, a budget or a quota stands in the way.
fn accepted(review: &Review) -> Result<&Prediction, SkipReason> {
    if let Effect::SurgeFails(Shortage::Quota(quota)) | Effect::Stranded(Shortage::Quota(quota)) =
        &review.effect
    {
        return Err(SkipReason::Quota(quota.clone()));
    }
    // A refused eviction has no prediction.
    let refusal = review.verdict.refusal().cloned().map(Box::new);
    review
        .prediction
        .as_ref()
        .ok_or_else(|| refusal.map_or(SkipReason::NotReplaced, SkipReason::Rule))
}
