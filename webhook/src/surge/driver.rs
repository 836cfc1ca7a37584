//! Takes one surge one step further, from live reads alone.

use std::time::Duration;

use evictwise_client::ledger::{Ledger, SheetFull};
use evictwise_client::{ApiServer, Evicted, Eviction, Written};
use evictwise_model::{Cluster, Kind, Meta, Object, Pod, Timestamp, Uid};
use evictwise_rules::SurgeLimits;
use evictwise_rules::surge::{Reason, Slot, State, Step, Surge, UnreadableState, Wait, is_marked};

use super::patch;
use super::slots::SharedSlots;
use super::story::{Story, Turn, workload_of};

pub struct Driver<'a> {
    pub server: &'a ApiServer,
    pub ledger: &'a Ledger,
    pub slots: &'a SharedSlots,
    pub limits: &'a SurgeLimits,
    /// Ends surges as soon as that is safe, without waiting for their deadline.
    pub hurry: bool,
}

pub enum Progress {
    /// The pod is gone, or is an ordinary pod again.
    Over,
    Evicted,
    Withdrawn(Box<Story>),
    Waiting(Wait),
    /// Someone else wrote first.
    Overtaken,
}

#[derive(Debug, thiserror::Error)]
pub enum Hitch {
    #[error(transparent)]
    Api(#[from] evictwise_client::Error),
    #[error(transparent)]
    State(#[from] UnreadableState),
    #[error(transparent)]
    Ledger(#[from] SheetFull),
    #[error("its eviction was refused: {0}")]
    Refused(String),
}

impl Driver<'_> {
    pub async fn advance(&self, meta: &Meta) -> Result<Progress, Hitch> {
        let pod = self.server.pod(&meta.namespace, &meta.name).await?;
        let is_in_flight =
            |pod: &Pod| pod.meta.uid == meta.uid && !pod.meta.terminating && is_marked(pod);
        let Some(pod) = pod.filter(is_in_flight) else { return Ok(Progress::Over) };
        let state = State::of(&pod)?;
        let cluster = self.read_around(&pod, &state).await?;
        let Some(surge) = Surge::of(&cluster, &pod).transpose()? else { return Ok(Progress::Over) };

        let mut stored = self.ledger.read(&surge.workload).await?;
        let now = Timestamp::now();
        stored.value.expire(now, Duration::MAX);
        let cleared: Vec<Uid> = stored.value.cleared().cloned().collect();
        let step = surge.next_step(&cleared, now, self.hurry);

        // The pods that the step removes are cleared like any others, so that a withdrawal and an
        // eviction cannot each count on the pod that the other takes.
        let going = match &step {
            Step::Finish => Some(std::slice::from_ref(&pod.meta.uid)),
            Step::Withdraw { surplus, .. } => Some(surplus.as_slice()),
            Step::Wait(_) | Step::Tidy => None,
        };
        if let Some(going) = going {
            going.iter().try_for_each(|uid| stored.value.clear(uid, now))?;
            if self.ledger.write(&mut stored).await? == Written::Conflict {
                return Ok(Progress::Overtaken);
            }
        }
        match step {
            Step::Wait(wait) => Ok(Progress::Waiting(wait)),
            Step::Finish => self.evict(&pod).await,
            Step::Withdraw { reason, .. } => self.withdraw(&surge, state, &reason).await,
            Step::Tidy => {
                let state = State { attempt: None, ..state };
                Ok(match patch::tidy(self.server, &pod, &state).await? {
                    Written::Done => Progress::Over,
                    Written::Conflict => Progress::Overtaken,
                })
            }
        }
    }

    /// Gives a slot up if its surge is over. Of all replicas, only one gets the story of its end.
    pub async fn close(&self, slot: &Slot) -> Result<Option<Story>, Hitch> {
        let pod = self.server.pod(&slot.namespace, &slot.pod).await?;
        if slot.is_in_use(pod.as_ref(), Timestamp::now()) {
            return Ok(None);
        }
        let story =
            if slot.has_seen_off(pod.as_ref()) { Some(self.ending(slot).await?) } else { None };
        let (slot, cool_down, is_gone) = (slot.clone(), self.limits.cool_down.0, story.is_some());
        let is_news = self.slots.update(move |slots| {
            slots.free(&slot, Timestamp::now(), cool_down) && is_gone && slots.note_gone(&slot.uid)
        });
        Ok(if is_news.await? { story } else { None })
    }

    async fn ending(&self, slot: &Slot) -> Result<Story, Hitch> {
        let Slot { namespace, deployment, pod, .. } = slot;
        let owner = self.server.controller(Kind::Deployment, namespace, deployment).await?;
        let Some(owner) = owner.filter(|owner| !owner.meta.terminating && owner.replicas > 0)
        else {
            return Ok(Story::of_slot(
                slot,
                Turn::Cancelled,
                format!("{pod} is gone: {}.", Reason::Unwanted),
            ));
        };
        let cluster: Cluster =
            self.read_selected(namespace, &owner.selector.to_string()).await?.into_iter().collect();
        let pods = cluster.pods_of(&workload_of(slot));
        let newest = pods.iter().filter(|pod| pod.is_ready()).max_by_key(|pod| pod.meta.created);
        Ok(match newest.and_then(|new| Some((&new.pod.meta.name, new.pod.node_name.as_ref()?))) {
            Some((new, node)) => Story::of_slot(
                slot,
                Turn::Completed,
                format!("Replaced {pod} with {new} on node {node}."),
            ),
            None => {
                let message = format!("{pod} went before a replacement was Ready.");
                Story::of_slot(slot, Turn::Interrupted, message)
            }
        })
    }

    async fn evict(&self, pod: &Pod) -> Result<Progress, Hitch> {
        let annotations = [("requested-by", "evictwise.io/guard"), ("reason", "the surge is over")];
        let annotations = annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        match self.server.evict(&Eviction { annotations, ..Eviction::of(&pod.meta) }).await? {
            Evicted::Done => Ok(Progress::Evicted),
            Evicted::Gone => Ok(Progress::Over),
            Evicted::Refused { message, .. } => Err(Hitch::Refused(message)),
        }
    }

    async fn withdraw(
        &self,
        surge: &Surge<'_>,
        state: State,
        reason: &Reason,
    ) -> Result<Progress, Hitch> {
        let (pod, now) = (surge.pod, Timestamp::now());
        // Without a pause, a drain that is still running would start the same surge again at once.
        let state = if reason.is_failure() || *reason == Reason::Requested {
            state.failed(reason.to_string(), now, self.limits.back_off.0)
        } else {
            state
        };
        let hash = &surge.attempt.template_hash;
        if patch::hand_back(self.server, pod, hash, &state).await? == Written::Conflict {
            return Ok(Progress::Overtaken);
        }
        let (uid, cool_down) = (pod.meta.uid.clone(), self.limits.cool_down.0);
        let freed = self.slots.update(move |slots| {
            let own = slots.taken().iter().find(|slot| slot.uid == uid).cloned();
            own.is_some_and(|slot| slots.free(&slot, now, cool_down))
        });
        if let Err(error) = freed.await {
            tracing::warn!(%error, pod = %pod.meta, "cannot give up a surge's slot yet");
        }
        Ok(Progress::Withdrawn(Story::withdrawn(surge, reason).into()))
    }

    /// The pod's Deployment with its ReplicaSets, pods and budgets.
    async fn read_around(&self, pod: &Pod, state: &State) -> Result<Cluster, Hitch> {
        let attempt = state.attempt.as_ref().ok_or(UnreadableState::Damaged)?;
        let (server, namespace) = (self.server, &pod.meta.namespace);
        let (deployment, home, budgets) = tokio::try_join!(
            server.controller(Kind::Deployment, namespace, &attempt.deployment),
            server.controller(Kind::ReplicaSet, namespace, &attempt.replica_set),
            server.list(Kind::PodDisruptionBudget, namespace, ""),
        )?;
        let selected = match deployment.as_ref().or(home.as_ref()) {
            Some(owner) => self.read_selected(namespace, &owner.selector.to_string()).await?,
            None => Vec::new(),
        };
        let owners =
            deployment.into_iter().chain(home).map(|owner| Object::Controller(owner.into()));
        Ok(owners.chain(budgets).chain(selected).collect())
    }

    async fn read_selected(&self, namespace: &str, labels: &str) -> Result<Vec<Object>, Hitch> {
        let (sets, pods) = tokio::try_join!(
            self.server.list(Kind::ReplicaSet, namespace, labels),
            self.server.list(Kind::Pod, namespace, labels),
        )?;
        Ok(sets.into_iter().chain(pods).collect())
    }
}
