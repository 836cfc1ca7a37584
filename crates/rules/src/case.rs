//! The rules, applied to one pod.

use std::{sync::OnceLock, time::Duration};

use evictwise_model::{Cluster, Controller, CustomSize, Pod, Uid, Workload};

use crate::surge::{Surge, SurgeContext, has_surge_marker};
use crate::{
    BudgetBlock, CallerKind, Cause, Exemption, Forecast, GuardConfig, Mode, NoNodeAction,
    NodeState, Outcome, OverrideOn, Refusal, Rule, SameNodeAction, Settings, Verdict, Waiver,
    node_state,
};

/// A pod whose eviction is in question, with all that applies to it.
#[derive(Clone, Debug)]
pub struct Case<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a GuardConfig,
    /// It may be newer than the cluster's pod of the same name.
    pub pod: &'a Pod,
    pub workload: Option<Workload>,
    /// The workload's own object. [`Case::set_owner`] puts a newer one here.
    pub owner: Option<&'a Controller>,
    /// Found on first use, since a storage cluster can have a thousand.
    pub(crate) fellow_instances: OnceLock<Vec<Workload>>,
    pub settings: Settings,
    pub node_state: NodeState,
    /// For a pod that an object of a custom kind controls directly.
    pub(crate) custom_size: Option<CustomSize>,
    pub(crate) surge_context: Option<SurgeContext<'a>>,
    /// A surge has been considered, and has met an obstacle that waiting does not remove.
    pub(crate) has_surge_failed: bool,
}

/// What earlier requests mean for this one. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct History<'a> {
    /// Pods of the workload whose eviction was allowed, and which may still look Ready.
    pub cleared: &'a [Uid],
    /// How long ago each rule first refused this pod.
    pub held: &'a [(Rule, Duration)],
}

impl History<'_> {
    pub(crate) fn held_by(&self, rule: Rule) -> Duration {
        let held = self.held.iter().find(|(each, _)| *each == rule);
        held.map_or(Duration::ZERO, |(_, held)| *held)
    }
}

impl<'a> Case<'a> {
    pub fn new(cluster: &'a Cluster, config: &'a GuardConfig, pod: &'a Pod) -> Self {
        Self::with_defaults(cluster, config, pod, Settings::default())
    }

    /// With other values for what neither the configuration nor an annotation sets.
    pub fn with_defaults(
        cluster: &'a Cluster,
        config: &'a GuardConfig,
        pod: &'a Pod,
        defaults: Settings,
    ) -> Self {
        // On its way back from a surge, a pod has no owner for a moment.
        let workload =
            cluster.workload_of(pod).or_else(|| Some(Surge::of(cluster, pod)?.ok()?.workload));
        Self {
            cluster,
            config,
            pod,
            owner: workload.as_ref().and_then(|workload| cluster.workload(workload)),
            settings: Settings::resolve(cluster, config, pod, workload.as_ref(), defaults),
            node_state: NodeState::of_node_of(pod, cluster, config),
            custom_size: pod
                .custom_controller()
                .and(workload.as_ref())
                .map(|it| cluster.custom_size(it)),
            workload,
            fellow_instances: OnceLock::new(),
            surge_context: None,
            has_surge_failed: false,
        }
    }

    pub fn set_owner(&mut self, owner: &'a Controller) {
        self.owner = Some(owner);
        self.fellow_instances = OnceLock::new();
    }

    /// Lets the verdict start a surge, or say why not, and judges a surge in flight as one.
    #[must_use]
    pub fn with_surge(self, surge_context: SurgeContext<'a>) -> Self {
        Self { surge_context: Some(surge_context), ..self }
    }

    /// The whole verdict. `forecast` is called at most once, and only if the answer may need it.
    pub fn decide(
        &self,
        caller: CallerKind,
        history: History,
        forecast: impl FnOnce() -> Forecast,
    ) -> Verdict {
        let mut verdict = self.apply_rules(caller, history, forecast);
        let may_refuse = self.settings.mode == Mode::Enforce && caller != CallerKind::Exempt;
        if may_refuse
            && !verdict.is_refused()
            && self.is_guarded()
            && let Some(block) = BudgetBlock::of(self.cluster, self.pod)
        {
            let needs_surge = matches!(block, BudgetBlock::NeverOpens { .. })
                && self.node_state_for(caller) != NodeState::Staying
                && self.pod.is_ready()
                && !has_surge_marker(self.pod);
            let refusal = self.refusal(Cause::DisruptionBudget(block), None);
            verdict.outcome = Outcome::Refused(Box::new(refusal));
            if needs_surge {
                self.try_surge(caller, history, &mut verdict);
            }
        }
        verdict
    }

    /// The verdict of the guard's own rules, with no regard to disruption budgets.
    pub fn apply_rules(
        &self,
        caller: CallerKind,
        history: History,
        forecast: impl FnOnce() -> Forecast,
    ) -> Verdict {
        if self.node_state_for(caller) != self.node_state {
            let case = Self { node_state: self.node_state_for(caller), ..self.clone() };
            return case.apply_rules(caller, history, forecast);
        }
        let exemption = self.exemption(caller);
        if exemption == Some(Exemption::NotReady)
            && let Some(refusal) = self.starting_pod_refusal(history.cleared)
        {
            return self.verdict(Outcome::in_mode(self.settings.mode, refusal));
        }
        if exemption.is_some() {
            return self.exempt_verdict(caller, history.cleared);
        }
        let mut verdict = self.allowed_verdict(None);
        if let Some(verdict) = self.verdict_in_surge(caller, history) {
            return verdict;
        }
        if let Some(cause) = self.min_replicas(history.cleared) {
            self.refuse_or_waive(cause.clone(), caller, history, &mut verdict);
            if !verdict.waivers.is_empty()
                && let Some(surge) = self.surge_for_budget(cause, caller, history)
            {
                return surge;
            }
        }
        if verdict.refusal().is_some_and(|refusal| refusal.cause.is_workload_too_small()) {
            self.try_surge(caller, history, &mut verdict);
        }
        match verdict.refusal().and_then(|refusal| refusal.obstacle.as_ref()) {
            Some(obstacle)
                if let Some(way_out) = obstacle.way_out()
                    && !caller.is_rebalancer() =>
            {
                verdict.outcome = Outcome::Allowed;
                verdict.waivers.push(Waiver { rule: Rule::MinReplicas, way_out });
            }
            Some(obstacle) if !obstacle.is_transient() => {
                if let Some(case) = self.without_surge() {
                    return case.apply_rules(caller, history, forecast);
                }
            }
            _ => {}
        }
        if verdict.is_refused() {
            // A pod on a node that stays can at worst come back to it.
            if let Outcome::Refused(refusal) = &mut verdict.outcome
                && refusal.cause.is_workload_too_small()
                && self.node_state != NodeState::Staying
                && let Some(Cause::NoNode { why }) = forecast().landing_problem
            {
                refusal.no_node = Some(why);
            }
            return verdict;
        }

        let Forecast { landing, landing_problem } = forecast();
        match landing_problem {
            _ if verdict.refusal().is_some() => {}
            Some(cause @ Cause::SameNode { .. }) if self.forbids_same_node(caller) => {
                self.refuse_or_waive(cause, caller, history, &mut verdict);
            }
            Some(cause @ Cause::NoNode { .. }) => match self.settings.no_node {
                NoNodeAction::Allow if verdict.waivers.is_empty() => {}
                NoNodeAction::Allow | NoNodeAction::Warn => {
                    verdict.outcome = Outcome::Warned(Box::new(self.refusal(cause, None)));
                }
                NoNodeAction::Deny => self.refuse_or_waive(cause, caller, history, &mut verdict),
            },
            _ => {}
        }
        verdict.landing = Some(landing);
        verdict
    }

    /// The verdict on a pod that has an [exemption](Case::exemption).
    pub fn exempt_verdict(&self, caller: CallerKind, cleared: &[Uid]) -> Verdict {
        let mut verdict = self.allowed_verdict(self.exemption(caller));
        verdict.outage_cause = self.outage_cause(&verdict, cleared);
        if verdict.exemption == Some(Exemption::OnePodPerObject) && verdict.outage_cause.is_some() {
            let mode = self.settings.mode.min(Mode::Warn);
            verdict.outcome = Outcome::in_mode(mode, self.refusal(Cause::Unguarded, None));
        }
        verdict
    }

    /// The case in which fellow instances make up for a pod that cannot be surged. None if it has
    /// none, or they count already.
    fn without_surge(&self) -> Option<Self> {
        (!self.counts_fellow_instances() && self.has_fellow_instances())
            .then(|| Self { has_surge_failed: true, ..self.clone() })
    }

    /// Why the pod passes every rule, if it does.
    pub fn exemption(&self, caller: CallerKind) -> Option<Exemption> {
        self.lasting_exemption().or(match () {
            () if self.is_unwanted() => Some(Exemption::Unwanted),
            () if self.settings.mode == Mode::Off => Some(Exemption::ModeOff),
            () if caller == CallerKind::Exempt => Some(Exemption::ExemptCaller),
            () if !self.pod.is_ready() => Some(Exemption::NotReady),
            () => None,
        })
    }

    /// Whether the pod's eviction can matter to a verdict on a sibling, even if it is exempt itself.
    pub fn is_guarded(&self) -> bool {
        self.lasting_exemption().is_none() && self.settings.configured_mode != Mode::Off
    }

    /// As [`Case::is_guarded`], but also true where a scale or an earlier size may yet make it so.
    pub fn may_be_guarded(&self) -> bool {
        matches!(self.lasting_exemption(), None | Some(Exemption::OnePodPerObject))
            && self.settings.configured_mode != Mode::Off
    }

    /// The Ready pods that the workload must keep.
    pub(crate) fn must_remain(&self) -> u32 {
        let desired = self.desired_replicas().unwrap_or(1);
        self.settings.floor(desired).must_remain(desired)
    }

    /// The MinReplicas rule alone, without exemptions, modes or ways out.
    pub fn min_replicas(&self, cleared: &[Uid]) -> Option<Cause> {
        let availability = self.availability(cleared);
        let floor = self.settings.floor(availability.desired);
        (availability.remaining < floor.must_remain(availability.desired))
            .then_some(Cause::MinReplicas { availability, floor })
    }

    /// Whether coming back to the same node would defeat the eviction's purpose.
    pub fn forbids_same_node(&self, caller: CallerKind) -> bool {
        self.settings.same_node == SameNodeAction::Deny
            && self.node_state == NodeState::Staying
            && !caller.accepts_same_node()
    }

    /// The verdict of a guard that cannot find out what it needs.
    pub fn undecided(&self, caller: CallerKind, why: &str) -> Verdict {
        // A pod's state may have changed since it was last seen, but not what kind of pod it is.
        let mode = match self.node_state_for(caller) {
            _ if self.kind_exemption().is_some() || caller == CallerKind::Exempt => Mode::Off,
            NodeState::Doomed => self.settings.mode.min(Mode::Warn),
            NodeState::Staying | NodeState::Leaving => self.settings.mode,
        };
        let refusal = self.refusal(Cause::Unavailable { why: why.to_owned() }, None);
        self.verdict(Outcome::in_mode(mode, refusal))
    }

    pub fn allowed_verdict(&self, exemption: Option<Exemption>) -> Verdict {
        Verdict { exemption, ..self.verdict(Outcome::Allowed) }
    }

    pub fn verdict(&self, outcome: Outcome) -> Verdict {
        Verdict {
            outcome,
            workload: self.workload.clone(),
            pod_uid: Some(self.pod.meta.uid.clone()),
            node: self.pod.node_name.clone(),
            bad_annotations: self.settings.bad_annotations.clone(),
            ..Verdict::default()
        }
    }

    pub fn refusal(&self, cause: Cause, lapses_in: Option<Duration>) -> Refusal {
        let override_on = match self.pod.node_name.clone() {
            Some(node) if self.config.ignore_annotations => OverrideOn::Node(node),
            _ if self.owner.is_some() => OverrideOn::PodOrWorkload,
            _ => OverrideOn::Pod,
        };
        Refusal {
            namespace: self.pod.meta.namespace.clone(),
            pod: self.pod.meta.name.clone(),
            workload: self.workload.clone(),
            cause,
            obstacle: None,
            no_node: None,
            can_add_replica: self.can_add_replica(),
            is_pod_ready: self.pod.is_ready(),
            override_on,
            lapses_in,
        }
    }

    /// A termination handler's request is itself the sign that the node is about to disappear, unless
    /// its taint says otherwise.
    pub(crate) fn node_state_for(&self, caller: CallerKind) -> NodeState {
        let may_live_on =
            || self.cluster.node_of(self.pod).is_some_and(|it| node_state::may_live_on(it.node));
        let caller_implies_doom = caller == CallerKind::TerminationHandler && !may_live_on();
        if caller_implies_doom { NodeState::Doomed } else { self.node_state }
    }

    /// A second pod of an application that has only ever had one can be a second, unrelated database.
    fn can_add_replica(&self) -> bool {
        self.owner.is_some_and(|owner| {
            owner.replicas > 1 || (self.settings.surge && self.tolerates_second_copy(owner))
        })
    }

    /// An exemption that depends on neither the caller, the mode nor the pod's readiness.
    pub fn lasting_exemption(&self) -> Option<Exemption> {
        match self.pod {
            pod if pod.is_finished() => Some(Exemption::Finished),
            pod if pod.meta.terminating => Some(Exemption::Terminating),
            pod if pod.is_mirror() => Some(Exemption::Mirror),
            pod if pod.is_daemon() => Some(Exemption::Daemon),
            _ if self.workload.is_none() => Some(Exemption::Ownerless),
            pod => self.kind_exemption().or_else(|| {
                let is_called = self.config.reach.is_called_in(self.cluster, &pod.meta.namespace);
                (!is_called).then_some(Exemption::NamespaceExcluded)
            }),
        }
    }

    pub(crate) fn is_unwanted(&self) -> bool {
        self.desired_replicas() == Some(0) || self.owner.is_some_and(|it| it.meta.terminating)
    }

    /// The verdict on a released pod, whose replacement has been made already. None for any other.
    fn verdict_in_surge(&self, caller: CallerKind, history: History) -> Option<Verdict> {
        let now = self.surge_context.as_ref()?.now;
        let mut surge = Surge::of(self.cluster, self.pod)?.ok().filter(|it| !it.is_adopted())?;
        surge.owner = self.owner;
        let surge = surge.with_config(self.config);
        let has_enough_available =
            !surge.awaits_adoption() && surge.available(history.cleared, now) >= surge.needed();
        let mut verdict = self.verdict(Outcome::Allowed);
        if has_enough_available || self.must_remain() == 0 {
            return Some(verdict);
        }
        let waiting = surge.waiting();
        let no_node =
            waiting.replacement.is_unschedulable().then(|| waiting.replacement.to_string());
        self.refuse_or_waive(Cause::Surging(waiting.into()), caller, history, &mut verdict);
        if let Some(why) = no_node.filter(|_| !verdict.waivers.is_empty()) {
            verdict.outcome = Outcome::Warned(self.refusal(Cause::NoNode { why }, None).into());
        }
        Some(verdict)
    }

    /// Turns a refusal into a surge, or adds what prevents one.
    fn try_surge(&self, caller: CallerKind, history: History, verdict: &mut Verdict) {
        let (Some(context), Outcome::Refused(refusal)) =
            (&self.surge_context, &mut verdict.outcome)
        else {
            return;
        };
        // As with SameNode, a caller that keeps asking may well want a restart.
        let has_persisted = !caller.is_rebalancer()
            && history.held_by(Rule::MinReplicas) >= self.config.holds.same_node.0;
        let forbids_same_node = self.forbids_same_node(caller) && !has_persisted;
        match self
            .surge(&refusal.cause, context)
            .and_then(|start| Ok((start, self.surge_landing(context, forbids_same_node)?)))
        {
            Ok((start, landing)) => {
                refusal.cause = Cause::StartsSurge(start.into());
                verdict.landing = Some(landing);
            }
            Err(obstacle) => refusal.obstacle = Some(obstacle),
        }
    }

    /// A way out does not end a budget's hold, and only a surge can.
    fn surge_for_budget(
        &self,
        cause: Cause,
        caller: CallerKind,
        history: History,
    ) -> Option<Verdict> {
        BudgetBlock::of(self.cluster, self.pod).filter(|_| cause.is_workload_too_small())?;
        let mut verdict =
            self.verdict(Outcome::in_mode(self.settings.mode, self.refusal(cause, None)));
        self.try_surge(caller, history, &mut verdict);
        verdict.starts_surge().then_some(verdict)
    }
}
