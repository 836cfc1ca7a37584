//! One cycle: gather the inputs, plan while evicting, report.

use std::{ops::DerefMut, sync::Arc, time::Duration};

use evictwise_client::{
    ApiServer, Events, Outcomes, OutcomesUser, Permission, RunningGuard, StoredOutcomes, rbac_rules,
};
use evictwise_model::{Cluster, Kind, Timestamp};
use evictwise_placement::SchedulerConfig;
use evictwise_planner::Plugins;
use evictwise_planner::plan::{Handover, Input, plan};
use evictwise_rules::{GuardConfig, GuardPresence, Pause};
use evictwise_simulation::{Setup, Simulation};
use tokio::{runtime::Handle, task::spawn_blocking, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::departures::Departures;
use crate::executor::{ApiExecutor, CycleProgress, RateLimit};
use crate::pause::{LivePause, PauseLog};
use crate::steering::{self, SteeringCheck};
use crate::{
    Error, Settings,
    election::Leadership,
    files::Files,
    metrics::Metrics,
    reporter::{ReportedLimits, Reporter, log_outcome},
    schedule::{CycleKind, Unfinished},
    usage::UsageReader,
};

/// Upstream's name, which users' alerts and dashboards select on.
const CONTROLLER: &str = "sigs.k8s.io.descheduler";
const FLUSH_LIMIT: Duration = Duration::from_secs(20);

/// What lasts from one cycle to the next.
pub(crate) struct Runner {
    pub server: ApiServer,
    pub files: Files,
    pub usage: UsageReader,
    pub outcomes: Outcomes,
    pub stop: CancellationToken,
    pub reporter: Reporter,
    pub pause: PauseLog,
    scheduler: Arc<SchedulerConfig>,
    /// Set if the last cycle needs a follow-up.
    pub unfinished: Option<Unfinished>,
    handover: Handover,
    reported_limits: ReportedLimits,
    interval: Duration,
    plugins: Arc<Plugins>,
    departures: Departures,
    rate: Option<RateLimit>,
    reported_denials: Vec<Permission>,
    /// As the last cycle found it.
    running_guard: Option<RunningGuard>,
    guard_namespace: Option<String>,
    /// None without `--steer`.
    steering: Option<SteeringCheck>,
}

impl Runner {
    pub fn new(
        settings: &Settings,
        server: &ApiServer,
        files: Files,
        plugins: Arc<Plugins>,
        metrics: Metrics,
        outcomes: Outcomes,
        stop: CancellationToken,
    ) -> Self {
        let events = Events::start(server, CONTROLLER);
        let scheduler = Arc::new(settings.scheduler_config.clone());
        outcomes.configure(scheduler.clone());
        Self {
            server: server.clone(),
            files,
            usage: UsageReader::new(server.clone()),
            outcomes,
            stop,
            pause: PauseLog::default(),
            scheduler,
            unfinished: None,
            handover: Handover::default(),
            reported_limits: ReportedLimits::default(),
            interval: settings.interval.unwrap_or_default(),
            plugins,
            reporter: Reporter {
                events,
                metrics,
                dry_run: settings.dry_run,
                publishes_failures: false,
            },
            departures: Departures::new(settings.evictions_in_background),
            rate: settings.eviction_rate.map(|rate| RateLimit::new(rate, Instant::now())),
            reported_denials: Vec::new(),
            running_guard: None,
            guard_namespace: settings.guard_namespace.clone(),
            steering: settings.steer.then(SteeringCheck::default),
        }
    }

    /// The cluster is taken last, so that waiting for usage does not age it.
    pub async fn cycle<C>(
        &mut self,
        kind: CycleKind,
        cluster: impl Future<Output = C>,
        leadership: Option<Leadership>,
    ) -> Result<(), Error>
    where
        C: DerefMut<Target = Cluster> + Send + 'static,
    {
        let start = Instant::now();
        let policy = self.files.policy();
        let plugins = self.plugins.clone();
        let stop = self.stop.clone();
        let gather = async {
            let usage = self.usage.read(&policy).await;
            let guard_outcomes = self.find_guard().await;
            let intents = match &mut self.steering {
                Some(check) => check.intent_store(&self.server, self.running_guard.as_ref()).await,
                None => None,
            };
            (usage, guard_outcomes, intents, cluster.await)
        };
        let Some((usage, guard_outcomes, intents, mut cluster)) =
            stop.run_until_cancelled(gather).await
        else {
            return Ok(());
        };
        let (intents, stored_intents) = intents.unzip();
        self.reporter.publishes_failures = policy.eviction_failure_event_notification;
        self.outcomes.observe_replacements(&cluster).iter().for_each(log_outcome);
        self.observe(&cluster);
        if !self.reporter.dry_run {
            steering::remove_gates(&self.server, &steering::overdue_pods(&cluster)).await;
        }
        if kind == CycleKind::Regular {
            self.outcomes.count_cycle();
            self.handover = std::mem::take(&mut self.handover).for_regular_cycle();
            self.reported_limits = ReportedLimits::default();
        }
        let handover = std::mem::take(&mut self.handover);
        let running = self.running_guard.as_ref();
        let setup = Arc::new(Setup {
            guard: self.guard_config(),
            guard_namespace: running.map(|guard| guard.namespace.clone()),
            intents: stored_intents.unwrap_or_default(),
            presence: running.map_or(GuardPresence::Unconfirmed, |guard| guard.presence),
            guard_memory: guard_outcomes.into_memory(&cluster, &self.scheduler),
            descheduler_memory: self.outcomes.memory_for_cycle(),
            descheduler_namespaces: vec![self.server.default_namespace().to_owned()],
            scheduler: SchedulerConfig::clone(&self.scheduler),
            ..Setup::new(Timestamp::now())
        });
        let steers = intents.is_some();
        if let Some(check) = &mut self.steering {
            check.report_misses(&setup.descheduler_memory);
        }
        let max_steered = steering::max_steered(&setup.descheduler_memory, setup.now);
        let excluded =
            self.steering.as_ref().map(|it| it.excluded_namespaces.clone()).unwrap_or_default();
        let mut executor = ApiExecutor {
            runtime: Handle::current(),
            server: self.server.clone(),
            reporter: self.reporter.clone(),
            departures: self.departures.clone(),
            outcomes: self.outcomes.clone(),
            setup: setup.clone(),
            intents,
            model_taken: Instant::now(),
            grace_period_seconds: policy.grace_period_seconds,
            rate: self.rate,
            hourly_limit: policy.limits.per_hour,
            pause: LivePause::new(),
            stop: self.stop.clone(),
            leadership,
            progress: CycleProgress::default(),
        };
        let interval = self.interval;
        let (plan, executor) = spawn_blocking(move || {
            let mut cluster = cluster.what_if();
            let surging_or_migrating = &executor.departures.show_as_terminating(&mut cluster);
            let input = Input {
                policy: &policy,
                plugins: &plugins,
                usage: &usage,
                surging_or_migrating,
                handover: &handover,
                earlier_preview_moves: 0,
                steers,
                unsteered_namespaces: &excluded,
                max_steered,
                interval,
                starts_slowly: !executor.reporter.dry_run,
                waits_for_calm: true,
                evicts_in_background: executor.departures.tracks_migrations,
            };
            (plan(&mut Simulation::new(cluster, &setup), &input, &mut executor), executor)
        })
        .await?;
        self.departures = executor.departures;
        self.rate = executor.rate;
        self.reporter.limits_reached(&plan, &mut self.reported_limits);
        self.reporter.cycle_finished(&plan, start.elapsed());
        if !self.reporter.dry_run {
            self.unfinished =
                (plan.needs_follow_up() && !self.pause.is_paused()).then(|| Unfinished {
                    has_moved: plan.moves().next().is_some(),
                    lacks_slots: plan.lacks_slots,
                });
            self.handover = plan.handover;
            self.usage.expect(plan.expected_loads);
        }
        executor.progress.failure.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Takes note of a pause, and of the drains that keep the cluster from being calm.
    pub fn observe(&mut self, cluster: &Cluster) {
        let own = [self.server.default_namespace().to_owned()];
        let pause = Pause::find(cluster, &own, &self.outcomes.memory(), Timestamp::now());
        self.pause.note(pause, &self.reporter.metrics);
        self.outcomes.observe_drains(cluster, &self.guard_config(), &self.files.policy().pools());
    }

    fn guard_config(&self) -> GuardConfig {
        let from_file = self.files.guard_config().map(Arc::unwrap_or_clone);
        match &self.running_guard {
            Some(guard) => guard.config_or(from_file),
            None => from_file.unwrap_or_default(),
        }
    }

    /// Notes whether a guard is running, and returns what that guard has learned.
    async fn find_guard(&mut self) -> StoredOutcomes {
        let search = self.server.find_guard(self.guard_namespace.as_deref()).await;
        // Most namespaces that it looks in are not its own, so a refusal there is no fault.
        for error in search.errors.iter().filter(|error| error.missing_permission().is_none()) {
            warn!(%error, "cannot read the running guard's configuration");
        }
        match &search.found {
            found if *found == self.running_guard => {}
            Some(RunningGuard { namespace, presence, .. }) => {
                let surges = presence.surge_veto().is_none();
                info!(namespace, surges, "found the running guard")
            }
            None => info!("no longer finds a running guard"),
        }
        self.running_guard = search.found;
        let namespace = self.running_guard.as_ref().map(|guard| guard.namespace.clone());
        StoredOutcomes::find(&self.server, namespace.as_slice(), OutcomesUser::Guard).await
    }

    /// A threshold that cannot be resolved would make every cycle skip its profile.
    pub fn check_priority_classes(&self, cluster: &Cluster) -> Result<(), Error> {
        let policy = self.files.policy();
        let evictors = policy.profiles.iter().map(|profile| &profile.evictor);
        let mut classes = evictors.filter_map(|evictor| evictor.priority_threshold.class());
        let Some(missing) = classes.find(|class| cluster.priority_classes().named(class).is_none())
        else {
            return Ok(());
        };
        let problem = if cluster.is_readable(Kind::PriorityClass) {
            "does not exist"
        } else {
            "may not be read"
        };
        Err(Error::PriorityClass(missing.to_owned(), problem))
    }

    /// Prints the missing rules, unless they are the same as last time.
    pub fn report_denied(&mut self, denied: Vec<Permission>) {
        if !denied.is_empty() && denied != self.reported_denials {
            warn!(
                "some objects may not be read, so fewer moves can be predicted; add these rules to the ClusterRole:\n{}",
                rbac_rules(&denied).trim_end()
            );
        }
        self.reported_denials = denied;
    }

    pub async fn flush(&self) {
        tokio::join!(self.reporter.events.flush(FLUSH_LIMIT), self.outcomes.flush(FLUSH_LIMIT));
    }
}
