//! What the guard does between reviews.

use std::sync::Arc;
use std::time::Duration;

use evictwise_config::{Reload, Reloader};
use evictwise_model::Timestamp;
use evictwise_rules::GuardConfig;
use evictwise_rules::learning::Observation;
use tokio::time::sleep;

use crate::Guard;

const CONFIG_POLL: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(30);

pub async fn follow_config(guard: Arc<Guard>, mut file: Reloader<GuardConfig>) {
    loop {
        sleep(CONFIG_POLL).await;
        match file.poll() {
            Reload::Unchanged => {}
            Reload::Loaded(config) => {
                guard.set_config(config);
                guard.metrics.config_valid.set(1);
                tracing::info!("reloaded the configuration");
            }
            Reload::Rejected(error) => {
                guard.metrics.config_valid.set(0);
                tracing::error!(%error, "keeping the last good configuration");
            }
        }
    }
}

/// Every replica sweeps, which also shows it the holds that the others have noted.
pub async fn sweep_ledger(guard: Arc<Guard>) {
    loop {
        let forget_after = guard.config().holds.forget_after.0;
        if let Err(error) = guard.ledger.sweep(Timestamp::now(), forget_after).await {
            tracing::warn!(%error, "cannot sweep the ledger");
        }
        sleep(SWEEP_EVERY).await;
    }
}

pub async fn learn_from_outcomes(guard: Arc<Guard>) {
    let report = |observation: &Observation| {
        if !guard.audit.write(&observation.record()) {
            guard.metrics.audit_dropped.inc();
        }
    };
    match guard.outcomes.watch(&guard.mirror, report).await {}
}
