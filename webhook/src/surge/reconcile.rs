//! Takes one surge one step further, from live reads alone.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use evictwise_client::ledger::Ledger;
use evictwise_client::{ApiServer, Eviction, EvictionResult, Written};
use evictwise_model::{Cluster, Controller, Kind, Meta, Object, Pod, Timestamp, Uid};
use evictwise_rules::GuardConfig;
use evictwise_rules::autoscalers::Wanted;
use evictwise_rules::ledger::RecordFull;
use evictwise_rules::surge::{
    Action, GiveBackReason, Slot, State, Surge, UnreadableState, Wait, has_lost_marker,
    has_surge_marker,
};
use futures::future::try_join_all;

use super::{SharedSlots, SurgeEvent, SurgeEventKind, patch};
use crate::autoscalers;
use crate::report::REPORTING_CONTROLLER;

/// The nodes of this many of a workload's newest pods are read live. The replacement is among them,
/// and the controller has checked the others' nodes in its cache.
const NODES_READ: usize = 8;

/// Whether a surge has left something to do about the pod.
pub fn is_involved(pod: &Pod) -> bool {
    pod.meta.has_surge_finalizer
        || (!pod.meta.terminating && (has_surge_marker(pod) || has_lost_marker(pod)))
}

pub struct Reconciler<'a> {
    pub server: &'a ApiServer,
    pub ledger: &'a Ledger,
    pub slots: &'a SharedSlots,
    pub config: &'a GuardConfig,
    /// Ends surges as soon as that is safe, without waiting for their deadline.
    pub hurry: bool,
}

pub enum Reconciled {
    /// The pod is gone, or is an ordinary pod again.
    Over,
    /// A change has been made, and the next can follow at once.
    Patched,
    Evicted,
    GivenBack(Box<SurgeEvent>),
    Waiting(Wait),
    /// Someone else wrote first.
    Conflict,
}

impl From<Written> for Reconciled {
    fn from(written: Written) -> Self {
        if written == Written::Done { Self::Patched } else { Self::Conflict }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReconcileError {
    #[error(transparent)]
    Api(#[from] evictwise_client::Error),
    #[error(transparent)]
    State(#[from] UnreadableState),
    #[error(transparent)]
    Ledger(#[from] RecordFull),
    #[error("its eviction was refused: {0}")]
    Refused(String),
}

impl Reconciler<'_> {
    pub async fn reconcile(&self, meta: &Meta) -> Result<Reconciled, ReconcileError> {
        let pod = self.server.pod(&meta.namespace, &meta.name).await?;
        let Some(pod) = pod.filter(|pod| pod.meta.uid == meta.uid && is_involved(pod)) else {
            return Ok(Reconciled::Over);
        };
        let written = if pod.meta.terminating {
            self.let_go(&pod).await?
        } else if has_surge_marker(&pod) {
            return self.take_next_action(&pod).await;
        } else if has_lost_marker(&pod) {
            patch::restore_marker(self.server, &pod).await?
        } else {
            // A replica of the first release has given the pod back, and knows no finalizer.
            patch::remove_finalizer(self.server, &pod).await?
        };
        Ok(written.into())
    }

    /// For a pod that was deleted before its ReplicaSet had shown that it knew of the release.
    async fn let_go(&self, pod: &Pod) -> Result<Written, ReconcileError> {
        // Whatever has become of the state, the finalizer must not keep the pod.
        if let Some(active) = State::of(pod).ok().and_then(|state| state.active)
            && let Some(set) = self
                .server
                .controller(Kind::ReplicaSet, &pod.meta.namespace, &active.replica_set)
                .await?
            && pod.meta.controller().is_none_or(|owner| owner.uid != set.meta.uid)
        {
            match patch::show_deletion(self.server, pod, &set).await {
                Ok(Written::Done) => {}
                Err(error) if error.is_denial() => {
                    tracing::warn!(%error, pod = %pod.meta, "cannot show a ReplicaSet its pod's deletion");
                }
                not_yet => return Ok(not_yet?),
            }
        }
        Ok(patch::remove_finalizer(self.server, pod).await?)
    }

    async fn take_next_action(&self, pod: &Pod) -> Result<Reconciled, ReconcileError> {
        let state = State::of(pod)?;
        let cluster = self.read_related(pod, &state).await?;
        let Some(surge) = Surge::of(&cluster, pod).transpose()? else {
            return Ok(Reconciled::Over);
        };
        let surge = surge.with_config(self.config);

        let mut stored = self.ledger.read(&surge.workload).await?;
        let now = Timestamp::now();
        stored.value.expire(now, Duration::MAX);
        let cleared: Vec<Uid> = stored.value.cleared().cloned().collect();
        let action = surge.next_action(&cleared, now, self.hurry);

        // The pods that the action removes are cleared like any others, so that a give-back and an
        // eviction cannot each count on the pod that the other takes.
        let going = match &action {
            Action::Evict => Some(std::slice::from_ref(&pod.meta.uid)),
            Action::GiveBack { surplus, .. } => Some(surplus.as_slice()),
            Action::Wait(_) | Action::RemoveFinalizer | Action::RemoveMarker => None,
        };
        if let Some(going) = going {
            going.iter().try_for_each(|uid| stored.value.record_allowed(uid, now))?;
            if self.ledger.write(&mut stored).await? == Written::Conflict {
                return Ok(Reconciled::Conflict);
            }
        }
        match action {
            Action::Wait(wait) => Ok(Reconciled::Waiting(wait)),
            Action::RemoveFinalizer => Ok(patch::remove_finalizer(self.server, pod).await?.into()),
            Action::Evict => self.evict(&surge).await,
            Action::GiveBack { reason, .. } => self.give_back(&surge, state, &reason).await,
            Action::RemoveMarker => {
                let state = State { active: None, ..state };
                Ok(patch::remove_marker(self.server, pod, &state).await?.into())
            }
        }
    }

    /// Gives a slot up if its surge is over. Of all replicas, only one gets the event of its end.
    pub async fn free_slot(&self, slot: &Slot) -> Result<Option<SurgeEvent>, ReconcileError> {
        let pod = self.server.pod(&slot.namespace, &slot.pod).await?;
        if slot.is_in_use(pod.as_ref(), Timestamp::now()) {
            return Ok(None);
        }
        let mut event = None;
        let mut replicas = None;
        if slot.was_pod_removed(pod.as_ref()) {
            let owner =
                self.server.controller(Kind::Deployment, &slot.namespace, &slot.deployment).await?;
            let owner = owner.filter(|owner| !owner.meta.terminating && owner.replicas > 0);
            replicas = owner.as_ref().map(|owner| owner.replicas);
            event = Some(self.final_event(slot, owner).await?);
        }
        let slot = slot.clone();
        let cool_down = self.config.surges.cool_down.0;
        let is_gone = event.is_some();
        let is_first = self.slots.update(move |slots| {
            let now = Timestamp::now();
            let was_taken = slots.free(&slot, now, cool_down);
            if !was_taken || !is_gone {
                return false;
            }
            let is_news = slots.note_gone(&slot.uid);
            if is_news && let Some(replicas) = replicas {
                slots.streaks.count(&slot, replicas, now);
            }
            is_news
        });
        Ok(if is_first.await? { event } else { None })
    }

    /// `owner` is the Deployment, if it still wants pods.
    async fn final_event(
        &self,
        slot: &Slot,
        owner: Option<Controller>,
    ) -> Result<SurgeEvent, ReconcileError> {
        let Slot { namespace, pod, .. } = slot;
        let Some(owner) = owner else {
            return Ok(SurgeEvent::of_slot(
                slot,
                SurgeEventKind::Cancelled,
                format!("{pod} is gone: {}.", GiveBackReason::Unwanted),
            ));
        };
        let cluster: Cluster =
            self.read_selected(namespace, &owner.selector.to_string()).await?.into_iter().collect();
        let pods = cluster.pods_of(&slot.workload());
        let newest = pods.iter().filter(|pod| pod.is_ready()).max_by_key(|pod| pod.meta.created);
        Ok(match newest.and_then(|new| Some((&new.pod.meta.name, new.pod.node_name.as_ref()?))) {
            Some((new, node)) => SurgeEvent::of_slot(
                slot,
                SurgeEventKind::Completed,
                format!("Replaced {pod} with {new} on node {node}."),
            ),
            None => {
                let message = format!("{pod} went before a replacement was Ready.");
                SurgeEvent::of_slot(slot, SurgeEventKind::Interrupted, message)
            }
        })
    }

    async fn evict(&self, surge: &Surge<'_>) -> Result<Reconciled, ReconcileError> {
        let annotations = [("requested-by", REPORTING_CONTROLLER), ("reason", "the surge is over")];
        let annotations = annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let options = &surge.active.delete_options;
        let eviction = Eviction {
            annotations,
            grace_period_seconds: options.grace_period_seconds,
            propagation_policy: options.propagation_policy.clone(),
            ..Eviction::of(&surge.pod.meta)
        };
        match self.server.evict(&eviction).await? {
            EvictionResult::Done => Ok(Reconciled::Evicted),
            EvictionResult::Gone => Ok(Reconciled::Over),
            EvictionResult::Refused { message, .. } => Err(ReconcileError::Refused(message)),
        }
    }

    async fn give_back(
        &self,
        surge: &Surge<'_>,
        state: State,
        reason: &GiveBackReason,
    ) -> Result<Reconciled, ReconcileError> {
        let pod = surge.pod;
        let now = Timestamp::now();
        // Without a pause, a drain that is still running would start the same surge again at once.
        let state = if reason.is_failure() || *reason == GiveBackReason::Requested {
            state.failed(reason.to_string(), now, self.config.surges.back_off.0)
        } else {
            state
        };
        let Some(replica_set) = surge.replica_set else {
            return Ok(Reconciled::Waiting(Wait::Rollout));
        };
        let hash = &surge.active.template_hash;
        let state = State { active: None, ..state };
        let unhidden = autoscalers::changes(self.server, pod, &Wanted::default()).await?;
        // Another replica may free the slot as soon as the pod is back.
        let slot = self.slots.last_seen().taken().iter().find(|it| it.uid == pod.meta.uid).cloned();
        let written =
            patch::give_back(self.server, pod, replica_set, hash, &state, &unhidden).await?;
        if written == Written::Conflict {
            return Ok(Reconciled::Conflict);
        }
        let uid = pod.meta.uid.clone();
        let cool_down = self.config.surges.cool_down.0;
        let replicas = surge.active.replicas;
        let freed = self.slots.update(move |slots| {
            let taken = slots.taken().iter().find(|slot| slot.uid == uid).cloned();
            if let Some(slot) = taken.as_ref().or(slot.as_ref()) {
                slots.free(slot, now, cool_down);
                slots.streaks.count(slot, replicas, now);
                slots.streaks.forget_unhidden(slot);
            }
        });
        if let Err(error) = freed.await {
            tracing::warn!(%error, pod = %pod.meta, "cannot give up a surge's slot yet");
        }
        Ok(Reconciled::GivenBack(SurgeEvent::given_back(surge, reason).into()))
    }

    /// The pod's Deployment with its ReplicaSets, pods and budgets, and some of their nodes.
    async fn read_related(&self, pod: &Pod, state: &State) -> Result<Cluster, ReconcileError> {
        let active = state.active.as_ref().ok_or(UnreadableState::Damaged)?;
        let server = self.server;
        let namespace = &pod.meta.namespace;
        let (deployment, replica_set, budgets) = tokio::try_join!(
            server.controller(Kind::Deployment, namespace, &active.deployment),
            server.controller(Kind::ReplicaSet, namespace, &active.replica_set),
            server.list(Kind::PodDisruptionBudget, namespace, ""),
        )?;
        let selected = match deployment.as_ref().or(replica_set.as_ref()) {
            Some(owner) => self.read_selected(namespace, &owner.selector.to_string()).await?,
            None => Vec::new(),
        };
        let owners =
            deployment.into_iter().chain(replica_set).map(|owner| Object::Controller(owner.into()));
        let nodes = self.read_nodes(pod, &selected).await?;
        let mut cluster: Cluster = owners.chain(budgets).chain(selected).chain(nodes).collect();
        // A node that was not read must not be taken for one that has been deleted.
        cluster.set_readable(Kind::Node, false);
        Ok(cluster)
    }

    /// Those of the released pod and of its newest Ready siblings. None if it has no such sibling.
    async fn read_nodes(
        &self,
        released: &Pod,
        selected: &[Object],
    ) -> Result<Vec<Object>, ReconcileError> {
        let mut ready = Vec::new();
        for object in selected {
            if let Object::Pod(pod) = object
                && pod.is_ready()
                && pod.meta.uid != released.meta.uid
            {
                ready.push(pod);
            }
        }
        if ready.is_empty() {
            return Ok(Vec::new());
        }
        ready.sort_by_key(|pod| Reverse(pod.meta.created));
        let pods = ready.into_iter().take(NODES_READ).chain([released]);
        let names: BTreeSet<_> = pods.filter_map(|pod| pod.node_name.as_ref()).collect();
        let reads = Vec::from_iter(names.iter().map(|name| self.server.get(Kind::Node, "", name)));
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    async fn read_selected(
        &self,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<Object>, ReconcileError> {
        let (sets, pods) = tokio::try_join!(
            self.server.list(Kind::ReplicaSet, namespace, labels),
            self.server.list(Kind::Pod, namespace, labels),
        )?;
        Ok(sets.into_iter().chain(pods).collect())
    }
}
