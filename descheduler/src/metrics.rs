//! `/metrics` under upstream's names, and `/healthz`.

use std::{sync::Arc, time::Duration};

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use evictwise_planner::plan::Origin;
use evictwise_rules::Pause;
use prometheus_client::encoding::{EncodeLabelSet, prometheus_text};
use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    gauge::{ConstGauge, Gauge},
    histogram::Histogram,
};
use prometheus_client::registry::Registry;
use strum::VariantNames;

const LOOP_BUCKETS: [f64; 15] =
    [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0, 250.0, 500.0];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub(crate) struct EvictionLabels {
    pub namespace: String,
    pub node: String,
    pub profile: String,
    pub result: &'static str,
    pub strategy: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct StrategyLabels {
    profile: String,
    strategy: String,
}

#[derive(Clone)]
pub(crate) struct Metrics {
    evictions: Family<EvictionLabels, Counter>,
    /// A gauge only because a counter's name must end in `_total`.
    evictions_by_old_name: Family<EvictionLabels, Gauge>,
    valid_files: Family<[(&'static str, &'static str); 1], Gauge>,
    paused: Family<[(&'static str, &'static str); 1], Gauge>,
    cycles: Histogram,
    strategies: Family<StrategyLabels, Histogram, fn() -> Histogram>,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let metrics = Self {
            evictions: Family::default(),
            evictions_by_old_name: Family::default(),
            valid_files: Family::default(),
            paused: Family::default(),
            cycles: Histogram::new(LOOP_BUCKETS),
            strategies: Family::new_with_constructor(|| {
                Histogram::new(LOOP_BUCKETS.into_iter().filter(|&bound| bound <= 100.0))
            }),
        };
        let help = "0 while a changed file is broken and its last good version is in force";
        registry.register("evictwise_descheduler_config_valid", help, metrics.valid_files.clone());
        let help = "1 while no move starts for this reason";
        registry.register("evictwise_descheduler_paused", help, metrics.paused.clone());
        metrics.set_paused(None);

        let registry = registry.sub_registry_with_prefix("descheduler");
        registry.register("pods_evicted", "Evictions by result", metrics.evictions.clone());
        registry.register(
            "pods_evicted",
            "Older name of pods_evicted_total",
            metrics.evictions_by_old_name.clone(),
        );
        // Upstream's older names have the prefix twice.
        for prefix in ["", "descheduler_"] {
            registry.register(
                format!("{prefix}loop_duration_seconds"),
                "Time of a cycle",
                metrics.cycles.clone(),
            );
            let help = "Time of one strategy in a cycle";
            registry.register(
                format!("{prefix}strategy_duration_seconds"),
                help,
                metrics.strategies.clone(),
            );
        }
        let version = env!("CARGO_PKG_VERSION");
        let labels = [
            ("AppVersion", version.into()),
            ("DeschedulerVersion", format!("evictwise-{version}").into()),
        ];
        let build = registry
            .sub_registry_with_labels(labels.into_iter().map(|(name, value)| (name.into(), value)));
        build.register("build_info", "The program's version", ConstGauge::new(1));
        metrics
    }

    pub fn count_eviction(&self, labels: &EvictionLabels) {
        self.evictions.get_or_create(labels).inc();
        self.evictions_by_old_name.get_or_create(labels).inc();
    }

    pub fn set_file_valid(&self, file: &'static str, valid: bool) {
        self.valid_files.get_or_create(&[("file", file)]).set(valid.into());
    }

    pub fn set_paused(&self, reason: Option<&str>) {
        for each in Pause::VARIANTS {
            self.paused.get_or_create(&[("reason", each)]).set((reason == Some(each)).into());
        }
    }

    pub fn time_cycle(&self, took: Duration) {
        self.cycles.observe(took.as_secs_f64());
    }

    pub fn time_strategy(&self, origin: &Origin, took: Duration) {
        let labels = StrategyLabels {
            profile: origin.profile.to_string(),
            strategy: origin.strategy.to_string(),
        };
        self.strategies.get_or_create(&labels).observe(took.as_secs_f64());
    }
}

/// Without a registry, only `/healthz`.
pub(crate) fn router(registry: Option<Registry>) -> Router {
    let router = Router::new().route("/healthz", get(async || "ok"));
    let Some(registry) = registry.map(Arc::new) else { return router };
    let scrape = async move || {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &registry);
        ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text)
    };
    router.route("/metrics", get(scrape))
}
