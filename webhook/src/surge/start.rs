//! Doing what a verdict says about a surge.

use std::sync::Arc;
use std::time::Duration;

use evictwise_client::{Error, Written};
use evictwise_model::Timestamp;
use evictwise_rules::autoscalers::{AnnotationChanges, Wanted};
use evictwise_rules::surge::{Obstacle, Start, State, has_surge_marker};
use evictwise_rules::{Cause, Verdict};

use super::{SurgeEvent, SurgeEventKind, patch};
use crate::autoscalers;
use crate::context::Context;
use crate::review::EvictionRequest;

/// Starts the verdict's surge, if it has one, and returns the verdict that then holds. A start goes
/// on even if the caller stops waiting.
pub async fn carry_out(
    context: &Arc<Context>,
    verdict: Verdict,
    request: &Arc<EvictionRequest>,
) -> Verdict {
    match verdict.refusal().filter(|_| verdict.is_refused()).map(|refusal| &refusal.cause) {
        Some(Cause::StartsSurge(start)) => {
            let landing = verdict.landing.clone().unwrap_or_else(|| "unknown".to_owned());
            let task = release(Arc::clone(context), start.clone(), Arc::clone(request), landing);
            match tokio::spawn(task).await {
                Ok(Ok(())) => verdict,
                Ok(Err(obstacle)) => verdict.without_surge(obstacle),
                Err(error) => verdict.without_surge(Obstacle::GuardError(error.to_string())),
            }
        }
        Some(Cause::Surging(waiting)) => {
            let stored = &waiting.delete_options;
            if stored.merged(&request.delete_options) != *stored
                && let Err(error) = add_delete_options(context, request).await
            {
                tracing::warn!(%error, "cannot keep a caller's delete options yet");
            }
            verdict
        }
        _ => verdict,
    }
}

/// It also succeeds if another request released the pod first.
async fn release(
    context: Arc<Context>,
    start: Box<Start>,
    request: Arc<EvictionRequest>,
    landing: String,
) -> Result<(), Obstacle> {
    let slot = &start.slot;
    let slots = &context.surges.slots;
    let config = context.config();
    slots.take(&start, &config.surges).await.map_err(as_obstacle)?.map_or(Ok(()), Err)?;
    context.surges.started.notify_one();

    let state =
        start.state.clone().with_caller(&request.user).with_delete_options(&request.delete_options);
    let obstacle = match release_and_hide(&context, &start, &state).await {
        Ok(Written::Done) => {
            let message = format!(
                "Starting a replacement for {} on node {}, which {} wants to evict (predicted landing: {landing}).",
                slot.pod, slot.node, request.user,
            );
            let mut event = SurgeEvent::of_slot(slot, SurgeEventKind::Started, message);
            event.record.user = Some(request.user.as_str().into());
            context.reporter.surge(&event);
            return Ok(());
        }
        Ok(Written::Conflict) => {
            let pod = context.server.pod(&slot.namespace, &slot.pod).await.map_err(as_obstacle)?;
            if pod.is_some_and(|pod| pod.meta.uid == slot.uid && has_surge_marker(&pod)) {
                return Ok(());
            }
            Obstacle::GuardError("saw the pod change just now".into())
        }
        Err(error) if error.code().is_some_and(|code| code < 500) => as_obstacle(error),
        // The patch may have been applied, so the slot stays until the controller can tell.
        Err(error) => return Err(as_obstacle(error)),
    };
    let slot = slot.clone();
    let freed =
        slots.update(move |slots| slots.free(&slot, Timestamp::now(), Duration::ZERO)).await;
    freed.map_err(as_obstacle).and(Err(obstacle))
}

/// One patch does both, so that no autoscaler sees the replacement beside a pod that still counts.
async fn release_and_hide(
    context: &Context,
    start: &Start,
    state: &State,
) -> Result<Written, Error> {
    let server = &context.server;
    let wanted = {
        let cluster = context.mirror.read().await;
        let node = cluster.node_of(&start.pod).map(|node| node.node);
        Wanted::as_before(&start.pod, node).hiding(&start.pod, node, Timestamp::now())
    };
    let changes = autoscalers::changes(server, &start.pod, &wanted).await?;
    match patch::release(server, start, state, &changes).await {
        // An admission policy may forbid these annotations. A spare node is better than no surge.
        Err(error) if !changes.is_empty() && error.is_denial() => {
            let written = patch::release(server, start, state, &AnnotationChanges::new()).await?;
            if written == Written::Done && wanted.hides_from_karpenter() {
                let slot = start.slot.clone();
                let noted = context.surges.slots.update(move |it| it.streaks.note_unhidden(&slot));
                if let Err(error) = noted.await {
                    tracing::warn!(%error, "cannot count a surge that Karpenter can see");
                }
            }
            Ok(written)
        }
        written => written,
    }
}

/// For a caller who joins a surge in flight. After a conflict, its next request tries again.
async fn add_delete_options(context: &Context, request: &EvictionRequest) -> Result<(), Error> {
    let pod = context.server.pod(&request.namespace, &request.pod).await?;
    if let Some(pod) = pod.filter(has_surge_marker)
        && let Ok(state) = State::of(&pod)
    {
        let state = state.with_delete_options(&request.delete_options);
        let _: Written = patch::set_state(&context.server, &pod, &state).await?;
    }
    Ok(())
}

fn as_obstacle(error: Error) -> Obstacle {
    Obstacle::GuardError(error.to_string())
}
