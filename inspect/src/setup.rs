//! The guard, the API server and the scheduler, asked about one eviction.

use evictwise_model::{Budget, Cluster, Pod, Timestamp};
use evictwise_placement::{Prediction, Predictor, SchedulerConfig};
use evictwise_rules::{
    BudgetBlock, CallerKind, Case, Cause, Forecast, GuardConfig, History, Outcome, Verdict,
    learning::Memory, surge::SurgeContext,
};

/// How the programs that decide are configured.
#[derive(Clone, Debug)]
pub struct Setup {
    pub guard: GuardConfig,
    /// Without a guard, only disruption budgets refuse.
    pub has_guard: bool,
    pub scheduler: SchedulerConfig,
    pub memory: Memory,
    pub now: Timestamp,
}

pub(crate) struct Judgement<'a> {
    pub case: Case<'a>,
    pub verdict: Verdict,
    /// Of a surge, if the verdict starts one.
    pub prediction: Prediction,
}

impl Setup {
    /// A guard with its defaults that has learnt nothing yet, and a stock scheduler.
    pub fn new(now: Timestamp) -> Self {
        Setup {
            guard: GuardConfig::default(),
            has_guard: true,
            scheduler: SchedulerConfig::default(),
            memory: Memory::default(),
            now,
        }
    }

    /// `spent` counts the disruptions that a budget's status does not show yet.
    pub(crate) fn judge<'a>(
        &'a self,
        cluster: &'a Cluster,
        pod: &'a Pod,
        caller: CallerKind,
        history: History,
        spent: impl Fn(&Budget) -> i32,
    ) -> Judgement<'a> {
        let predictor = Predictor::new(cluster, &self.scheduler);
        let prediction = predictor.evict(pod);
        let surroundings = SurgeContext::new(self.now, &self.scheduler, &self.memory);
        let case = Case::new(cluster, &self.guard, pod).with_surge(surroundings);
        let mut verdict = if self.has_guard {
            case.apply_rules(caller, history, || {
                Forecast::informed(cluster, pod, &prediction, &self.memory, self.now)
            })
        } else {
            case.verdict(Outcome::Allowed)
        };
        // The API server checks budgets itself, also for pods that the guard lets pass unseen.
        if let Some(block) =
            BudgetBlock::after(cluster, pod, spent).filter(|_| !verdict.is_refused())
        {
            verdict.outcome =
                Outcome::Refused(Box::new(case.refusal(Cause::DisruptionBudget(block), None)));
        }
        let prediction = if verdict.starts_surge() { predictor.surge(pod) } else { prediction };
        Judgement { case, verdict, prediction }
    }
}
