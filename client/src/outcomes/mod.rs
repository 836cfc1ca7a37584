//! Follows evictions and ordinary placements, and keeps what they teach in a Lease.

mod metrics;
mod watching;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use evictwise_model::{Cluster, Timestamp};
use evictwise_placement::SchedulerConfig;
use evictwise_rules::learning::{Followed, Following, Lesson, Memory, Observation};
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};

use self::metrics::Metrics;
use crate::{ApiServer, Error, Record, Store};

/// Samples that change no conclusion wait this long for a write.
const SAMPLES_WAIT: Duration = Duration::from_secs(60);
const MAX_UNSAVED: usize = 2000;

/// Who is learning. Each program has a memory of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Learner {
    /// Replicas share what they learn, and each follows the evictions that it allowed.
    Guard,
    /// Also stores the moves that it follows, for its next run to settle.
    Descheduler,
    /// Reads the descheduler's memory, and writes nothing.
    DryRun,
}

impl Learner {
    fn lease(self) -> &'static str {
        match self {
            Learner::Guard => "evictwise-guard-outcomes",
            Learner::Descheduler | Learner::DryRun => "evictwise-descheduler-outcomes",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Learned {
    memory: Memory,
    following: Following,
}

impl Record for Learned {
    const KIND: &str = "outcomes";
    const VERSION: u32 = 1;
}

/// Cheap to clone. Where its Lease cannot be used it says so, and remembers within the process.
#[derive(Clone)]
pub struct Outcomes(Arc<Inner>);

struct Inner {
    learner: Learner,
    store: Store<Learned>,
    metrics: Metrics,
    state: Mutex<State>,
    /// Held for the whole of an exchange with the Lease.
    exchange: tokio::sync::Mutex<Exchange>,
}

#[derive(Default)]
struct State {
    config: Arc<SchedulerConfig>,
    /// The stored memory with the unsaved lessons applied.
    memory: Arc<Memory>,
    unsaved: Vec<Lesson>,
    following: Following,
    /// Something unsaved bears on decisions.
    is_urgent: bool,
    has_tried_sync: bool,
}

#[derive(Default)]
struct Exchange {
    has_restored: bool,
    last_write: Option<Instant>,
    problem: Option<String>,
}

impl Outcomes {
    /// Knows nothing until [`Outcomes::sync`].
    pub fn new(
        server: &ApiServer,
        namespace: &str,
        learner: Learner,
        registry: &mut Registry,
    ) -> Self {
        Outcomes(Arc::new(Inner {
            learner,
            store: Store::new(server, namespace),
            metrics: Metrics::register(registry),
            state: Mutex::default(),
            exchange: tokio::sync::Mutex::default(),
        }))
    }

    /// The configuration that predictions are made with. Evidence against another one lapses.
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

    pub fn follow(&self, eviction: Followed) {
        self.0.state.lock().following.add(eviction);
    }

    /// Learns from the outcomes that now show, and returns them.
    pub fn settle(&self, cluster: &Cluster) -> Vec<Observation> {
        let observations = self.0.state.lock().following.settle(cluster, Timestamp::now());
        if !observations.is_empty() {
            observations.iter().for_each(|observation| self.0.metrics.count_outcome(observation));
            self.learn(observations.iter().map(|each| Lesson::Outcome(Box::new(each.clone()))));
        }
        observations
    }

    /// Counts a descheduler's cycle, and returns the memory to plan it with. Settle first.
    pub fn begin_cycle(&self) -> Memory {
        self.learn([Lesson::Cycle]);
        let state = self.0.state.lock();
        Memory::clone(&state.memory).awaiting(&state.following)
    }

    /// Stores what is new here, and takes in what others have stored. Returns whether that worked;
    /// if not, it has been logged.
    pub async fn sync(&self) -> bool {
        let mut exchange = self.0.exchange.lock().await;
        let result = self.exchange(&mut exchange).await;
        let problem = result.as_ref().err().map(ToString::to_string);
        match &result {
            _ if problem == exchange.problem => {}
            Ok(()) => tracing::info!("outcomes are stored again"),
            Err(error) => self.report(error),
        }
        exchange.problem = problem;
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

    async fn exchange(&self, exchange: &mut Exchange) -> Result<(), Error> {
        let Inner { learner, store, state, .. } = &*self.0;
        if !exchange.has_restored && *learner != Learner::Guard {
            let mut following = store.get(learner.lease()).await?.value.following;
            let mut state = state.lock();
            state.following.iter().for_each(|eviction| following.add(eviction.clone()));
            state.following = following;
            exchange.has_restored = true;
        }

        let samples_are_due = exchange.last_write.is_none_or(|at| at.elapsed() >= SAMPLES_WAIT);
        let (config, lessons, following) = {
            let mut state = state.lock();
            let is_due = std::mem::take(&mut state.is_urgent) || samples_are_due;
            let writes = is_due && *learner != Learner::DryRun;
            let lessons = if writes { std::mem::take(&mut state.unsaved) } else { Vec::new() };
            let following = (*learner == Learner::Descheduler).then(|| state.following.abridged());
            (Arc::clone(&state.config), lessons, following)
        };
        let update = store.update(learner.lease(), |stored| {
            // Tidying alone is no reason to write: replicas may differ in their configuration.
            if !lessons.is_empty() {
                apply(&mut stored.memory, &lessons, &config);
            }
            if let Some(following) = &following {
                stored.following.clone_from(following);
            }
        });
        let result = update.await;

        let mut state = state.lock();
        match result {
            Ok((Learned { mut memory, .. }, ())) => {
                if !lessons.is_empty() {
                    exchange.last_write = Some(Instant::now());
                }
                apply(&mut memory, &state.unsaved, &state.config);
                self.adopt(&mut state, memory);
                Ok(())
            }
            Err(error) => {
                state.is_urgent |= !lessons.is_empty();
                state.unsaved.splice(..0, lessons);
                Err(error)
            }
        }
    }

    fn learn(&self, lessons: impl IntoIterator<Item = Lesson>) {
        let lessons = Vec::from_iter(lessons);
        let mut state = self.0.state.lock();
        let mut memory = Memory::clone(&state.memory);
        apply(&mut memory, &lessons, &state.config);
        let is_sample = |lesson: &Lesson| matches!(lesson, Lesson::Placement(_));
        state.is_urgent |= (!lessons.iter().all(is_sample) && memory != *state.memory)
            || memory.mismatches().count() != state.memory.mismatches().count();
        self.adopt(&mut state, memory);
        state.unsaved.extend(lessons);
        let surplus = state.unsaved.len().saturating_sub(MAX_UNSAVED);
        state.unsaved.drain(..surplus);
    }

    fn adopt(&self, state: &mut State, memory: Memory) {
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

fn apply(memory: &mut Memory, lessons: &[Lesson], config: &SchedulerConfig) {
    let now = Timestamp::now();
    memory.tidy(config, now);
    lessons.iter().for_each(|lesson| memory.learn(lesson, config));
    memory.tidy(config, now);
}
