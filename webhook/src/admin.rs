//! Probes and metrics.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use evictwise_model::Timestamp;
use evictwise_rules::NodeState;
use prometheus_client::encoding::text::encode;

use crate::Guard;
use crate::metrics::HOLDING_RULES;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn router(guard: Arc<Guard>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readyz))
        .route("/metrics", get(metrics))
        .with_state(guard)
}

async fn readyz(State(guard): State<Arc<Guard>>) -> (StatusCode, String) {
    match guard.readiness() {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {why}\n")),
    }
}

async fn metrics(State(guard): State<Arc<Guard>>) -> Result<impl IntoResponse, StatusCode> {
    guard.metrics.ready.set(guard.readiness().is_ok().into());
    guard.metrics.staleness.set(guard.mirror.staleness().unwrap_or_default().as_secs_f64());
    measure_holds(&guard).await;
    let mut text = String::new();
    encode(&mut text, &guard.registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}

/// A hold counts from its first refusal to its latest, so one that is abandoned stops growing.
async fn measure_holds(guard: &Guard) {
    let (config, now) = (guard.config(), Timestamp::now());
    let (mut rules, mut longest_drain) = (Vec::new(), Duration::ZERO);
    let cluster = guard.mirror.read().await;
    for sheet in guard.ledger.all_last_seen() {
        let Some(workload) = sheet.workload() else { continue };
        for hold in
            sheet.holds().iter().filter(|hold| !hold.is_forgotten(now, config.holds.forget_after.0))
        {
            let pod = cluster.pod_named(&workload.namespace, &hold.pod);
            let Some(pod) = pod.filter(|pod| pod.meta.uid == hold.uid && pod.is_active()) else {
                continue;
            };
            rules.push(hold.rule.clone());
            let state = cluster.node_of(&pod).map(|node| NodeState::of(node.node, &config));
            if state.is_some_and(|state| state != NodeState::Staying) {
                longest_drain = longest_drain.max(hold.age(hold.asked));
            }
        }
    }
    guard.metrics.drain_held.set(longest_drain.as_secs_f64());
    for rule in HOLDING_RULES {
        let pods = rules.iter().filter(|word| word.parse() == Ok(rule)).count();
        guard.metrics.set_held_pods(rule, pods);
    }
}
