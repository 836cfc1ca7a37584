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
use prometheus_client::registry::Registry;

use crate::context::Context;
use crate::metrics::HOLDING_RULES;
use crate::readiness::Readiness;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

struct Admin {
    context: Arc<Context>,
    readiness: Arc<Readiness>,
    registry: Registry,
}

pub fn router(context: Arc<Context>, readiness: Arc<Readiness>, registry: Registry) -> Router {
    Router::new()
        // A task that dies ends the process, so an answer is all the proof that is needed.
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readyz))
        .route("/metrics", get(metrics))
        .with_state(Arc::new(Admin { context, readiness, registry }))
}

async fn readyz(State(admin): State<Arc<Admin>>) -> (StatusCode, String) {
    match admin.readiness.check() {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {why}\n")),
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> Result<impl IntoResponse, StatusCode> {
    let Context { reporter, mirror, .. } = &*admin.context;
    reporter.metrics.ready.set(admin.readiness.check().is_ok().into());
    reporter.metrics.staleness.set(mirror.staleness().unwrap_or_default().as_secs_f64());
    measure_holds(&admin.context).await;
    let mut text = String::new();
    encode(&mut text, &admin.registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}

/// A hold counts from its first refusal to its latest, so one that is abandoned stops growing.
async fn measure_holds(context: &Context) {
    let (config, now) = (context.config(), Timestamp::now());
    let (mut rules, mut longest_drain) = (Vec::new(), Duration::ZERO);
    let cluster = context.mirror.read().await;
    for record in context.ledger.all_last_seen() {
        let Some(workload) = &record.workload else { continue };
        for hold in
            record.holds().iter().filter(|hold| !hold.is_idle(now, config.holds.forget_after.0))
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
    context.reporter.metrics.drain_held.set(longest_drain.as_secs_f64());
    for rule in HOLDING_RULES {
        let pods = rules.iter().filter(|word| word.parse() == Ok(rule)).count();
        context.reporter.metrics.set_held_pods(rule, pods);
    }
}
