//! Proof that the API server calls the guard.
//!
//! Under `failurePolicy: Ignore` a guard that cannot be reached fails in silence. So each replica
//! asks for a dry-run eviction of a pod that does not exist. The API server alone answers 404; any
//! replica that it reaches refuses with a cause of its own.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use evictwise_client::{Eviction, EvictionResult};
use evictwise_rules::Probed;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::context::Context;
use crate::readiness::Readiness;
use crate::review::EvictionRequest;

/// The chart's RBAC and the audit policy name this pod.
pub const POD: &str = "evictwise-probe";
pub const CAUSE: &str = "Probe";

const INTERVAL: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(5);

pub fn is_probe(request: &EvictionRequest) -> bool {
    request.dry_run && request.pod == POD
}

pub async fn run(
    context: Arc<Context>,
    readiness: Arc<Readiness>,
    namespace: String,
    latest: watch::Sender<Option<Probed>>,
) -> Infallible {
    let eviction = Eviction {
        namespace: namespace.into(),
        name: POD.into(),
        dry_run: true,
        ..Eviction::default()
    };
    loop {
        // Also gives the Service a moment to list a replica that has just become ready.
        sleep(RETRY).await;
        if readiness.check().is_err() {
            continue;
        }
        let (result, detail) = match context.server.evict(&eviction).await {
            Ok(EvictionResult::Refused { cause: Some(cause), .. }) if cause == CAUSE => {
                (Probed::Reached, String::new())
            }
            Ok(EvictionResult::Done | EvictionResult::Gone) => (Probed::Bypassed, String::new()),
            Ok(EvictionResult::Refused { message, .. }) => (Probed::Error, message),
            Err(failure) => (Probed::Error, failure.to_string()),
        };
        context.reporter.metrics.count_probe(result);
        if latest.send_if_modified(|latest| latest.replace(result) != Some(result)) {
            log(result, &detail);
        }
        if result == Probed::Reached {
            sleep(INTERVAL - RETRY).await;
        }
    }
}

fn log(result: Probed, error: &str) {
    match result {
        Probed::Reached => tracing::info!("the API server calls the guard"),
        Probed::Bypassed => {
            tracing::warn!("the API server does not reach the guard: evictions are unguarded")
        }
        Probed::Error => {
            tracing::warn!(error, "cannot tell whether the API server calls the guard")
        }
    }
}
