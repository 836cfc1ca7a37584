//! Starting the surge that a verdict calls for.

use std::sync::Arc;
use std::time::Duration;

use evictwise_client::{Error, Written};
use evictwise_model::{Cluster, Kind, Timestamp};
use evictwise_rules::Verdict;
use evictwise_rules::surge::{Obstacle, Start, is_marked};

use super::patch;
use super::story::{Story, Turn};
use crate::Guard;

impl Guard {
    /// What keeps this replica from starting any surge.
    pub(crate) fn surge_veto(&self, cluster: &Cluster) -> Option<Obstacle> {
        let is_blind = !cluster.is_readable(Kind::Service);
        let blind = || Obstacle::Trouble("may not list services, so it cannot check them".into());
        (!self.surges.may_start).then_some(Obstacle::Disabled).or_else(|| is_blind.then(blind))
    }

    /// Starts the verdict's surge, if it has one, and returns the verdict that then holds. The
    /// work goes on even if the caller stops waiting.
    pub(crate) async fn start_surge(self: &Arc<Self>, verdict: Verdict, user: &str) -> Verdict {
        let Some(start) = verdict.surge_start().cloned() else { return verdict };
        let landing = verdict.landing.as_deref().unwrap_or("unknown");
        let message = format!(
            "Starting a replacement for {} on node {}, which {user} wants to evict (predicted landing: {landing}).",
            start.slot.pod, start.slot.node,
        );
        let guard = Arc::clone(self);
        let started = tokio::spawn(async move { guard.release(&start, message).await }).await;
        match started.unwrap_or_else(|error| Err(Obstacle::Trouble(error.to_string()))) {
            Ok(()) => verdict,
            Err(obstacle) => verdict.without_surge(obstacle),
        }
    }

    /// It also succeeds if another request released the pod first.
    async fn release(&self, start: &Start, message: String) -> Result<(), Obstacle> {
        let (slot, slots, config) = (&start.slot, &self.surges.slots, self.config());
        slots.take(slot, &config.surges).await.map_err(trouble)?.map_or(Ok(()), Err)?;
        self.surges.started.notify_one();

        let obstacle = match patch::release(&self.server, start).await {
            Ok(Written::Done) => {
                self.tell(&Story::of_slot(slot, Turn::Started, message));
                return Ok(());
            }
            Ok(Written::Conflict) => {
                let pod = self.server.pod(&slot.namespace, &slot.pod).await.map_err(trouble)?;
                if pod.is_some_and(|pod| pod.meta.uid == slot.uid && is_marked(&pod)) {
                    return Ok(());
                }
                Obstacle::Trouble("saw the pod change just now".into())
            }
            Err(error) if error.code().is_some_and(|code| code < 500) => trouble(error),
            // The patch may have been applied, so the slot stays until the controller can tell.
            Err(error) => return Err(trouble(error)),
        };
        let slot = slot.clone();
        let freed =
            slots.update(move |slots| slots.free(&slot, Timestamp::now(), Duration::ZERO)).await;
        freed.map_err(trouble).and(Err(obstacle))
    }
}

fn trouble(error: Error) -> Obstacle {
    Obstacle::Trouble(error.to_string())
}
