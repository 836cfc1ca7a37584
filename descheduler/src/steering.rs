//! Whether steering works, and the intents of steered moves.

use std::collections::BTreeSet;

use evictwise_client::{ApiServer, INTENTS_LEASE, RunningGuard, Store};
use evictwise_model::{Cluster, Meta, Name, Timestamp, Uid};
use evictwise_rules::learning::Memory;
use evictwise_rules::steering::{Intent, Intents, gated_pods, is_overdue};
use tracing::{info, warn};

/// How many moves a cycle steers until one has been seen to arrive. So many misses stop steering.
const TRIAL_MOVES: usize = 3;

pub(crate) fn max_steered(memory: &Memory, now: Timestamp) -> usize {
    if memory.has_seen_steering_work(now) { usize::MAX } else { TRIAL_MOVES }
}

/// Says each thing once, and again only after it has changed.
#[derive(Default)]
pub(crate) struct SteeringCheck {
    pub excluded_namespaces: Vec<String>,
    problem: Option<String>,
    unsteerable_schedulers: BTreeSet<Name>,
}

impl SteeringCheck {
    /// With the intents that it holds. None if no replacement would be steered.
    pub async fn intent_store(
        &mut self,
        server: &ApiServer,
        guard: Option<&RunningGuard>,
    ) -> Option<(IntentStore, Intents)> {
        let store = match (guard, server.steering_webhook().await) {
            (None, _) => {
                Err("no running guard was found; --guard-namespace says where to look".to_owned())
            }
            (_, Ok(None)) => {
                Err("its webhook is not registered, or has no certificate yet; the chart's steering.enabled does that"
                    .to_owned())
            }
            (_, Err(error)) => Err(error.to_string()),
            (Some(RunningGuard { namespace, .. }), Ok(Some(webhook))) => {
                self.excluded_namespaces = webhook.excluded_namespaces;
                let store = Store::new(server, namespace);
                let stored = store.get(INTENTS_LEASE).await.map_err(|error| error.to_string());
                stored.map(|stored| (IntentStore(store), stored.value))
            }
        };
        let problem = store.as_ref().err().cloned();
        match &problem {
            same if *same == self.problem => {}
            Some(why) => warn!("planning without steering: {why}"),
            None => info!("steering is available again"),
        }
        self.problem = problem;
        store.ok()
    }

    pub fn report_misses(&mut self, memory: &Memory) {
        let schedulers: BTreeSet<Name> = memory.unsteerable_schedulers().cloned().collect();
        for scheduler in schedulers.difference(&self.unsteerable_schedulers) {
            warn!(%scheduler, "planning without steering for an hour: steered pods keep landing on other nodes");
        }
        self.unsteerable_schedulers = schedulers;
    }
}

#[derive(Clone)]
pub(crate) struct IntentStore(Store<Intents>);

impl IntentStore {
    pub async fn add(&self, intent: &Intent) -> Result<(), String> {
        let add = |intents: &mut Intents| intents.add(intent.clone(), Timestamp::now());
        let (_, added) = self.0.update(INTENTS_LEASE, add).await.map_err(|it| it.to_string())?;
        added.map_err(|error| error.to_string())
    }

    /// If that fails, the intent expires by itself.
    pub async fn remove(&self, pod: &Uid) {
        if let Err(error) = self.0.update(INTENTS_LEASE, |intents| intents.remove(pod)).await {
            warn!(%error, "cannot take back the intent of a move that was not made");
        }
    }
}

/// The gated pods that no guard has let go in time.
pub(crate) fn overdue_pods(cluster: &Cluster) -> Vec<Meta> {
    let overdue = gated_pods(cluster).filter(|pod| is_overdue(pod, Timestamp::now()));
    overdue.map(|pod| pod.meta.clone()).collect()
}

pub(crate) async fn remove_gates(server: &ApiServer, pods: &[Meta]) {
    for pod in pods {
        match server.remove_steering_gate(pod).await {
            Ok(_) => warn!(%pod, "removed an overdue steering gate"),
            Err(error) => warn!(%pod, %error, "cannot remove an overdue steering gate"),
        }
    }
}
