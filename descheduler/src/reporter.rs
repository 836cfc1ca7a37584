//! Reports a cycle through Events, metrics and the log.

use std::{collections::HashSet, time::Duration};

use evictwise_client::{Event, Events, Subject};
use evictwise_model::Name;
use evictwise_planner::plan::{Limit, Move, Origin, Plan, PodKey, SkipReason};
use evictwise_rules::learning::Observation;
use tracing::{debug, info};

use crate::metrics::{EvictionLabels, Metrics};

#[derive(Clone)]
pub(crate) struct Reporter {
    pub events: Events,
    pub metrics: Metrics,
    pub dry_run: bool,
    pub publishes_failures: bool,
}

/// Those of a regular cycle and its follow-ups, each with its node or namespace.
#[derive(Default)]
pub(crate) struct ReportedLimits(HashSet<(Origin, &'static str, Option<Name>)>);

/// An eviction that was made, tried or withheld.
#[derive(Clone, Copy)]
struct ReportedEviction<'a> {
    pod: &'a PodKey,
    node: &'a str,
    origin: &'a Origin,
}

impl<'a> From<&'a Move> for ReportedEviction<'a> {
    fn from(planned: &'a Move) -> Self {
        Self { pod: &planned.pod, node: &planned.from, origin: &planned.origin }
    }
}

pub(crate) fn log_outcome(observation: &Observation) {
    let record = observation.record();
    info!(
        pod = format_args!("{}/{}", record.namespace, record.pod),
        from = %record.node,
        replacement = %record.replacement,
        predicted = record.predicted,
        actual = record.actual.as_deref().unwrap_or("nowhere"),
        result = <&str>::from(record.result),
        came_back = record.came_back,
        "outcome"
    );
}

impl Reporter {
    pub fn evicted(&self, planned: &Move) {
        let Move { pod, from, landing, origin, reason, .. } = planned;
        let message = if self.dry_run { "would evict" } else { "evicted" };
        info!(%pod, %from, to = landing, strategy = %origin, reason, "{message}");
        self.count(planned.into(), "success");
        let note = format!(
            "pod eviction from {from} node by sigs.k8s.io/descheduler: {reason}; expected landing: {landing}"
        );
        self.publish(pod, false, &origin.strategy, note);
    }

    pub fn surging(&self, planned: &Move) {
        let Move { pod, from, landing, origin, reason, .. } = planned;
        let message = if self.dry_run { "would surge" } else { "surging" };
        info!(%pod, %from, to = landing, strategy = %origin, reason, "{message}");
        self.count(planned.into(), "background");
        let note = format!(
            "pod surge from {from} node by sigs.k8s.io/descheduler: {reason}; expected landing: {landing}"
        );
        self.publish(pod, false, &origin.strategy, note);
    }

    pub fn began_in_background(&self, planned: &Move) {
        info!(pod = %planned.pod, from = %planned.from, strategy = %planned.origin, "eviction began in the background");
        self.count(planned.into(), "background");
    }

    pub fn failed(&self, planned: &Move, cause: &str) {
        self.failure(planned.into(), "error", cause);
    }

    pub fn cycle_finished(&self, plan: &Plan, took: Duration) {
        self.metrics.time_cycle(took);
        for stay in &plan.stays {
            debug!(strategy = %stay.origin, why = stay.why.code(), "stays: {stay}");
        }
        for line in plan.to_string().lines() {
            info!("{line}");
        }
        let took = format_args!("{took:.0?}");
        info!(evictions = plan.moves().count(), dry_run = self.dry_run, took, "cycle finished");
    }

    /// Once for each strategy and each node or namespace that ran into a limit, not once for each pod.
    pub fn limits_reached(&self, plan: &Plan, ReportedLimits(reported): &mut ReportedLimits) {
        for stay in &plan.stays {
            let (result, scope) = match stay.why {
                SkipReason::Limit(Limit::Total) => {
                    ("maximum number of evicted pods per a descheduling cycle reached", None)
                }
                SkipReason::Limit(Limit::Hour) => {
                    ("maximum number of evicted pods per hour reached", None)
                }
                SkipReason::Limit(Limit::Node) => {
                    ("maximum number of evicted pods per node reached", Some(&stay.node))
                }
                SkipReason::Limit(Limit::Namespace) => (
                    "maximum number of evicted pods per namespace reached",
                    Some(&stay.pod.namespace),
                ),
                _ => continue,
            };
            if reported.insert((stay.origin.clone(), result, scope.cloned())) {
                self.failure(
                    ReportedEviction { pod: &stay.pod, node: &stay.node, origin: &stay.origin },
                    result,
                    result,
                );
            }
        }
    }

    fn failure(&self, eviction: ReportedEviction, result: &'static str, cause: &str) {
        self.count(eviction, result);
        if self.publishes_failures {
            let note = format!(
                "pod eviction from {} node by sigs.k8s.io/descheduler failed: {cause}",
                eviction.node
            );
            self.publish(eviction.pod, true, "EvictionFailed", note);
        }
    }

    fn count(
        &self,
        ReportedEviction { pod, node, origin }: ReportedEviction,
        result: &'static str,
    ) {
        self.metrics.count_eviction(&EvictionLabels {
            namespace: pod.namespace.to_string(),
            node: node.to_owned(),
            profile: origin.profile.to_string(),
            result,
            strategy: origin.strategy.to_string(),
        });
    }

    fn publish(&self, pod: &PodKey, warning: bool, reason: &str, note: String) {
        if self.dry_run {
            return;
        }
        let PodKey { namespace, name, uid } = pod.clone();
        let subject =
            Subject { api_version: "v1".into(), kind: "Pod".into(), namespace, name, uid };
        self.events.publish(Event {
            subject,
            warning,
            reason: reason.to_owned(),
            action: "Descheduled".to_owned(),
            note,
        });
    }
}
