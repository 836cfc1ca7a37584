//! Prometheus metrics of surges.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::story::Turn;
use crate::metrics::add;

pub struct SurgeMetrics {
    started: Counter,
    ended: Family<[(&'static str, &'static str); 1], Counter>,
    pub in_flight: Gauge,
    pub stuck: Gauge,
}

impl SurgeMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            started: add(registry, "surges_started", "Surges started", Counter::default()),
            ended: add(registry, "surges", "Surges ended", Family::default()),
            in_flight: add(registry, "surges_in_flight", "Pods in mid-surge", Gauge::default()),
            stuck: add(registry, "surges_stuck", "Surges that cannot end", Gauge::default()),
        };
        for end in [Turn::Completed, Turn::Interrupted, Turn::Cancelled, Turn::Failed] {
            metrics.ended.get_or_create_owned(&[("result", end.into())]);
        }
        metrics
    }

    pub fn count(&self, turn: Turn) {
        match turn {
            Turn::Started => self.started.inc(),
            Turn::Stuck => return,
            end => self.ended.get_or_create(&[("result", end.into())]).inc(),
        };
    }
}
