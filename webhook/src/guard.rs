//! What one guard replica holds, and its start and end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use evictwise_certs::Credentials;
use evictwise_client::ledger::Ledger;
use evictwise_client::{ApiServer, Events, Mirror, Outcomes, OutcomesUser, Reading};
use evictwise_config::Reloader;
use evictwise_model::Kind;
use evictwise_placement::SchedulerConfig;
use evictwise_rules::GuardConfig;
use parking_lot::{Mutex, RwLock};
use prometheus_client::registry::Registry;

use crate::admission::Queues;
use crate::audit_stream::AuditStream;
use crate::metrics::Metrics;
use crate::surge::{self, Surges};
use crate::{admin, probe, routes, upkeep};

const FLUSH_LIMIT: Duration = Duration::from_secs(3);

/// Without one of these the guard would miscount, or miss an annotation or a budget.
const REQUIRED: [Kind; 8] = [
    Kind::Pod,
    Kind::Node,
    Kind::Namespace,
    Kind::Deployment,
    Kind::ReplicaSet,
    Kind::StatefulSet,
    Kind::ReplicationController,
    Kind::PodDisruptionBudget,
];

pub struct Options {
    /// Where the guard keeps its own state.
    pub namespace: String,
    /// Without a file, the defaults apply.
    pub config: Option<Reloader<GuardConfig>>,
    pub scheduler: SchedulerConfig,
    /// Served on `/metrics`, with the guard's own metrics added.
    pub registry: Registry,
    /// With them, only callers that know the secret path are answered.
    pub credentials: Option<Credentials>,
    /// Where to check that the API server calls the guard.
    pub probe_namespace: Option<String>,
    /// Starts no surge, whatever the configuration and annotations say.
    pub no_surge: bool,
}

pub struct Guard {
    pub(crate) server: ApiServer,
    pub(crate) mirror: Mirror,
    pub(crate) ledger: Ledger,
    pub(crate) queues: Queues,
    pub(crate) scheduler: Arc<SchedulerConfig>,
    pub(crate) outcomes: Outcomes,
    pub(crate) surges: Surges,
    pub(crate) events: Events,
    pub(crate) audit: AuditStream,
    pub(crate) metrics: Metrics,
    pub(crate) registry: Registry,
    pub(crate) trouble_logged: Mutex<Option<Instant>>,
    config: RwLock<Arc<GuardConfig>>,
    credentials: Option<Credentials>,
    is_stopping: AtomicBool,
}

impl Guard {
    /// Starts the watches and the upkeep, and returns at once.
    pub fn start(server: &ApiServer, options: Options) -> Arc<Self> {
        let Options {
            namespace,
            config,
            scheduler,
            mut registry,
            credentials,
            probe_namespace,
            no_surge,
        } = options;
        // No verdict depends on quotas, whose status changes with every pod.
        let kinds = Kind::ALL.iter().copied().filter(|kind| *kind != Kind::ResourceQuota);
        let reading = Reading { kinds: kinds.collect(), required: REQUIRED.to_vec() };
        let current = config.as_ref().map(|file| Arc::clone(file.current()));
        let scheduler = Arc::new(scheduler);
        let outcomes = Outcomes::new(server, &namespace, OutcomesUser::Guard, &mut registry);
        outcomes.configure(Arc::clone(&scheduler));
        let guard = Arc::new(Self {
            server: server.clone(),
            mirror: Mirror::start(server, &reading),
            ledger: Ledger::new(server, &namespace),
            queues: Queues::default(),
            scheduler,
            outcomes,
            surges: Surges::new(server, &namespace, !no_surge, &mut registry),
            events: Events::start(server, "evictwise.io/guard"),
            audit: AuditStream::start(),
            metrics: Metrics::register(&mut registry),
            registry,
            trouble_logged: Mutex::default(),
            config: RwLock::new(current.unwrap_or_default()),
            credentials,
            is_stopping: AtomicBool::new(false),
        });
        tokio::spawn(upkeep::sweep_ledger(Arc::clone(&guard)));
        tokio::spawn(surge::controller::run(Arc::clone(&guard)));
        tokio::spawn(upkeep::learn_from_outcomes(Arc::clone(&guard)));
        if let Some(namespace) = probe_namespace {
            tokio::spawn(probe::run(Arc::clone(&guard), namespace));
        }
        if let Some(file) = config {
            tokio::spawn(upkeep::follow_config(Arc::clone(&guard), file));
        }
        guard
    }

    /// `POST /validate`.
    pub fn admission_routes(self: &Arc<Self>) -> Router {
        let routes = routes::router(Arc::clone(self));
        match &self.credentials {
            Some(credentials) => credentials.protect(routes),
            None => routes,
        }
    }

    /// `/healthz`, `/readyz` and `/metrics`.
    pub fn admin_routes(self: &Arc<Self>) -> Router {
        admin::router(Arc::clone(self))
    }

    /// Fails readiness from now on. Reviews are still answered.
    pub fn begin_shutdown(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    /// Sends the audit records, Events and lessons that are still queued.
    pub async fn flush(&self) {
        tokio::join!(
            self.audit.flush(FLUSH_LIMIT),
            self.events.flush(FLUSH_LIMIT),
            self.outcomes.flush(FLUSH_LIMIT)
        );
    }

    /// Stale watches leave it ready: with no ready replica, evictions could pass unchecked.
    pub(crate) fn readiness(&self) -> Result<(), String> {
        if self.is_stopping() {
            Err("shutting down".to_owned())
        } else if self.credentials.as_ref().is_some_and(|credentials| !credentials.is_ready()) {
            Err("it has not registered its credentials yet (the log says why)".to_owned())
        } else if self.mirror.is_synced() && self.outcomes.has_started() {
            Ok(())
        } else {
            Err(self.why_unsynced())
        }
    }

    pub(crate) fn why_unsynced(&self) -> String {
        match self.mirror.status().problems.first() {
            Some(problem) => format!("it has not read the cluster yet ({problem})"),
            None => "it has not read the cluster yet".to_owned(),
        }
    }

    pub(crate) fn config(&self) -> Arc<GuardConfig> {
        Arc::clone(&self.config.read())
    }

    pub(crate) fn set_config(&self, config: Arc<GuardConfig>) {
        *self.config.write() = config;
    }
}
