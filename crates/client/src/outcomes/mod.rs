//! Compares where pods land with the predictions, and keeps the resulting [`Memory`] in a Lease.

mod hourly;
mod metrics;
mod watching;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use evictwise_model::{Cluster, Pod, Selector, Timestamp};
use evictwise_placement::SchedulerConfig;
use evictwise_rules::GuardConfig;
use evictwise_rules::learning::{
    Memory, MemoryUpdate, Observation, TrackedEviction, TrackedEvictions,
};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};

use self::metrics::Metrics;
use crate::{ApiServer, Cache, Error, Record, Store};

/// Samples that change no conclusion wait this long for a write.
const SAMPLES_WAIT: Duration = Duration::from_secs(60);
const MAX_UNSAVED: usize = 2000;

/// The program that uses [`Outcomes`]. The guard and the descheduler each have their own memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutcomesUser {
    /// Replicas share what they learn, and each follows the evictions that it allowed.
    Guard,
    /// Also stores the moves that it follows, for its next run to settle.
    Descheduler,
    /// Reads the descheduler's memory, and writes nothing.
    DryRun,
}

impl OutcomesUser {
    fn lease(self) -> &'static str {
        match self {
            OutcomesUser::Guard => "evictwise-guard-outcomes",
            OutcomesUser::Descheduler | OutcomesUser::DryRun => "evictwise-descheduler-outcomes",
        }
    }
}

/// What one program's Lease holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredOutcomes {
    memory: Memory,
    #[serde(rename = "following")]
    tracked: TrackedEvictions,
}

impl StoredOutcomes {
    /// The first that can be read in one of the namespaces, or else an empty one.
    pub async fn find(server: &ApiServer, namespaces: &[String], user: OutcomesUser) -> Self {
        for namespace in namespaces {
            match Store::new(server, namespace).get(user.lease()).await {
                Ok(stored) if stored.exists() => return stored.value,
                Ok(_) => {}
                Err(error) => tracing::debug!(%error, "cannot read stored outcomes"),
            }
        }
        Self::default()
    }

    /// The memory that the program's next decision or cycle would use.
    pub fn into_memory(mut self, cluster: &Cluster, config: &SchedulerConfig) -> Memory {
        let settled = self.tracked.observe_replacements(cluster, Timestamp::now()).into_iter();
        let updates = settled.map(|each| MemoryUpdate::Outcome(Box::new(each)));
        apply(&mut self.memory, &Vec::from_iter(updates.chain([MemoryUpdate::Cycle])), config);
        self.memory.awaiting(&self.tracked)
    }
}

impl Record for StoredOutcomes {
    const KIND: &str = "outcomes";
    const VERSION: u32 = 1;
}

/// Follows each evicted pod's replacement to its node, and keeps what that teaches.
///
/// Cheap to clone. Where its Lease cannot be used it says so, and remembers within the process.
#[derive(Clone)]
pub struct Outcomes(Arc<Shared>);

struct Shared {
    user: OutcomesUser,
    store: Cache<StoredOutcomes>,
    metrics: Metrics,
    state: Mutex<State>,
    /// Locked for the whole of a sync.
    sync: tokio::sync::Mutex<SyncState>,
}

#[derive(Default)]
struct State {
    config: Arc<SchedulerConfig>,
    /// The stored memory with the unsaved updates applied.
    memory: Arc<Memory>,
    unsaved: Vec<MemoryUpdate>,
    tracked: TrackedEvictions,
    /// An unsaved update changes decisions, so it is stored at once.
    is_urgent: bool,
    has_tried_sync: bool,
}

#[derive(Default)]
struct SyncState {
    has_restored: bool,
    last_write: Option<Instant>,
    problem: Option<String>,
}

impl Outcomes {
    /// Knows nothing until [`Outcomes::sync`].
    pub fn new(
        server: &ApiServer,
        namespace: &str,
        user: OutcomesUser,
        registry: &mut Registry,
    ) -> Self {
        Outcomes(Arc::new(Shared {
            user,
            store: Cache::new(server, namespace),
            metrics: Metrics::register(registry),
            state: Mutex::default(),
            sync: tokio::sync::Mutex::default(),
        }))
    }

    /// The configuration that predictions are made with. Checks made under another one are discarded.
    pub fn configure(&self, config: Arc<SchedulerConfig>) {
        self.0.state.lock().config = config;
    }

    pub fn memory(&self) -> Arc<Memory> {
        Arc::clone(&self.0.state.lock().memory)
    }

    /// Whether the stored memory has been read, or found unusable.
    pub fn has_started(&self) -> bool {
        self.0.state.lock().has_tried_sync
    }

    pub fn follow(&self, eviction: TrackedEviction) {
        self.0.state.lock().tracked.add(eviction);
    }

    /// Backs off from the pod's workload, whose eviction another webhook or a policy has denied.
    pub fn note_denial(&self, cluster: &Cluster, pod: &Pod) {
        let workload_uid = cluster.workload_uid(pod).cloned();
        let time = Timestamp::now();
        let workload = cluster.workload_of(pod);
        self.learn(workload.map(|workload| MemoryUpdate::Denied { workload, workload_uid, time }));
    }

    /// Learns from the outcomes that now show, and returns them.
    pub fn observe_replacements(&self, cluster: &Cluster) -> Vec<Observation> {
        let observations =
            self.0.state.lock().tracked.observe_replacements(cluster, Timestamp::now());
        if !observations.is_empty() {
            observations.iter().for_each(|observation| self.0.metrics.count_outcome(observation));
            self.learn(
                observations.iter().map(|each| MemoryUpdate::Outcome(Box::new(each.clone()))),
            );
        }
        let ended = self.memory().unready_replacements.ended(cluster);
        if !ended.is_empty() {
            self.learn([MemoryUpdate::NoLongerUnready(ended)]);
        }
        observations
    }

    /// Remembers which nodes others are draining, and when each last changed.
    pub fn observe_drains(&self, cluster: &Cluster, config: &GuardConfig, pools: &[&Selector]) {
        let known = &self.memory().drains;
        let drains = known.observed(cluster, config, pools, Timestamp::now());
        if drains != *known {
            self.learn([MemoryUpdate::Drains(drains)]);
        }
    }

    /// Counts a descheduler's regular cycle towards the back-offs. Observe replacements first.
    pub fn count_cycle(&self) {
        self.learn([MemoryUpdate::Cycle]);
    }

    /// The memory to plan a cycle with.
    pub fn memory_for_cycle(&self) -> Memory {
        let state = self.0.state.lock();
        Memory::clone(&state.memory).awaiting(&state.tracked)
    }

    /// Stores what is new here, and takes in what others have stored. Returns whether that worked;
    /// if not, it has been logged.
    pub async fn sync(&self) -> bool {
        let mut sync = self.0.sync.lock().await;
        let result = self.update_lease(&mut sync).await;
        let problem = result.as_ref().err().map(ToString::to_string);
        match &result {
            _ if problem == sync.problem => {}
            Ok(()) => tracing::info!("outcomes are stored again"),
            Err(error) => self.report(error),
        }
        sync.problem = problem;
        self.0.state.lock().has_tried_sync = true;
        result.is_ok()
    }

    /// Stores all that is unsaved, samples too, waiting at most so long. Call it before exiting.
    pub async fn flush(&self, limit: Duration) {
        // A standby has nothing to add, and must not write over the leader's open moves.
        if !self.has_started() {
            return;
        }
        self.0.state.lock().is_urgent = true;
        if tokio::time::timeout(limit, self.sync()).await.is_err() {
            tracing::warn!("the latest outcomes were not stored in time");
        }
    }

    async fn update_lease(&self, sync: &mut SyncState) -> Result<(), Error> {
        let Shared { user, store, state, .. } = &*self.0;
        if !sync.has_restored && *user != OutcomesUser::Guard {
            let mut tracked = store.get(user.lease()).await?.value.tracked;
            let mut state = state.lock();
            state.tracked.iter().for_each(|eviction| tracked.add(eviction.clone()));
            state.tracked = tracked;
            sync.has_restored = true;
        }

        let samples_are_due = sync.last_write.is_none_or(|at| at.elapsed() >= SAMPLES_WAIT);
        let (config, updates, tracked) = {
            let mut state = state.lock();
            let is_due = std::mem::take(&mut state.is_urgent) || samples_are_due;
            let writes = is_due && *user != OutcomesUser::DryRun;
            let updates = if writes { std::mem::take(&mut state.unsaved) } else { Vec::new() };
            let tracked =
                (*user == OutcomesUser::Descheduler).then(|| state.tracked.trimmed_for_storage());
            (Arc::clone(&state.config), updates, tracked)
        };
        let write = store.update(user.lease(), |stored| {
            // Pruning alone is no reason to write: replicas may differ in their configuration.
            if !updates.is_empty() {
                apply(&mut stored.memory, &updates, &config);
            }
            if let Some(tracked) = &tracked {
                stored.tracked.clone_from(tracked);
            }
        });
        let result = write.await;

        let mut state = state.lock();
        match result {
            Ok(()) => {
                let mut memory = store.last_seen(user.lease()).memory.clone();
                if !updates.is_empty() {
                    sync.last_write = Some(Instant::now());
                }
                apply(&mut memory, &state.unsaved, &state.config);
                self.set_memory(&mut state, memory);
                Ok(())
            }
            Err(error) => {
                state.is_urgent |= !updates.is_empty();
                state.unsaved.splice(..0, updates);
                Err(error)
            }
        }
    }

    fn learn(&self, updates: impl IntoIterator<Item = MemoryUpdate>) {
        let updates = Vec::from_iter(updates);
        let mut state = self.0.state.lock();
        let mut memory = Memory::clone(&state.memory);
        apply(&mut memory, &updates, &state.config);
        let is_sample = |update: &MemoryUpdate| matches!(update, MemoryUpdate::Placement(_));
        state.is_urgent |= (!updates.iter().all(is_sample) && memory != *state.memory)
            || memory.mismatches().count() != state.memory.mismatches().count();
        self.set_memory(&mut state, memory);
        state.unsaved.extend(updates);
        let surplus = state.unsaved.len().saturating_sub(MAX_UNSAVED);
        state.unsaved.drain(..surplus);
    }

    fn set_memory(&self, state: &mut State, memory: Memory) {
        let lacks = |memory: &Memory, scheduler: &str| {
            memory.mismatches().all(|mismatch| mismatch.scheduler != scheduler)
        };
        for begun in memory.mismatches().filter(|new| lacks(&state.memory, &new.scheduler)) {
            tracing::warn!("{begun}");
        }
        for ended in state.memory.mismatches().filter(|old| lacks(&memory, &old.scheduler)) {
            tracing::info!(scheduler = %ended.scheduler, "the scheduler's scores are trusted again");
        }
        self.0.metrics.show(&memory);
        state.memory = Arc::new(memory);
    }

    fn report(&self, error: &Error) {
        let needs = error
            .missing_permission()
            .map(|_| "get, create and update on leases in that namespace");
        tracing::warn!(
            %error,
            needs,
            "outcomes cannot be stored: what is learned ends with this process, so the next one \
             may repeat a futile eviction"
        );
    }
}

fn apply(memory: &mut Memory, updates: &[MemoryUpdate], config: &SchedulerConfig) {
    let now = Timestamp::now();
    memory.prune(config, now);
    updates.iter().for_each(|update| memory.learn(update, config));
    memory.prune(config, now);
}
