//! One cycle: gather the inputs, plan while evicting, report.

use std::{ops::DerefMut, sync::Arc, time::Duration};

use evictwise_client::{ApiServer, Events, Outcomes, Permission, Reading, rbac_rules};
use evictwise_model::{Cluster, Kind, Timestamp};
use evictwise_placement::SchedulerConfig;
use evictwise_planner::Plugins;
use evictwise_planner::plan::{Input, plan_within};
use tokio::{runtime::Handle, task::spawn_blocking, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::departures::Departures;
use crate::executor::{Evicting, Progress};
use crate::{
    Error, Rate, Settings,
    election::Tenure,
    files::Files,
    metrics::Metrics,
    reporter::{Reporter, log_outcome},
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
    scheduler: Arc<SchedulerConfig>,
    plugins: Arc<Plugins>,
    reporter: Reporter,
    departures: Departures,
    rate: Option<Rate>,
    reported_denials: Vec<Permission>,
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
            scheduler,
            plugins,
            reporter: Reporter {
                events,
                metrics,
                dry_run: settings.dry_run,
                publishes_failures: false,
            },
            departures: Departures::new(settings.evictions_in_background),
            rate: settings.eviction_rate,
            reported_denials: Vec::new(),
        }
    }

    pub async fn once(&mut self) -> Result<(), Error> {
        let load = async { self.server.load(&Reading::default(), &mut ()).await };
        let Some(loaded) = self.stop.run_until_cancelled(load).await.transpose()? else {
            return Ok(());
        };
        self.report_denied(loaded.denied);
        self.check_start(&loaded.cluster)?;
        self.stop.run_until_cancelled(self.outcomes.sync()).await;
        // The process ends next, which frees it much faster than a drop.
        self.cycle(async { Box::leak(Box::new(loaded.cluster)) }, None).await
    }

    /// The cluster is taken last, so that waiting for usage does not age it.
    pub async fn cycle<C>(
        &mut self,
        cluster: impl Future<Output = C>,
        tenure: Option<Tenure>,
    ) -> Result<(), Error>
    where
        C: DerefMut<Target = Cluster> + Send + 'static,
    {
        let start = Instant::now();
        let (policy, guard) = (self.files.policy(), self.files.guard_config());
        let (scheduler, plugins) = (self.scheduler.clone(), self.plugins.clone());
        let Some(usage) = self.stop.run_until_cancelled(self.usage.read(&policy)).await else {
            return Ok(());
        };
        self.reporter.publishes_failures = policy.eviction_failure_event_notification;
        let Some(mut cluster) = self.stop.run_until_cancelled(cluster).await else { return Ok(()) };
        self.outcomes.settle(&cluster).iter().for_each(log_outcome);
        let memory = Arc::new(self.outcomes.begin_cycle());
        let mut evicting = Evicting {
            runtime: Handle::current(),
            server: self.server.clone(),
            reporter: self.reporter.clone(),
            departures: self.departures.clone(),
            outcomes: self.outcomes.clone(),
            memory: memory.clone(),
            grace_period_seconds: policy.grace_period_seconds,
            rate: self.rate,
            stop: self.stop.clone(),
            tenure,
            progress: Progress::default(),
        };
        let (plan, evicting) = spawn_blocking(move || {
            let mut world = cluster.what_if();
            let under_way = evicting.departures.mark(&mut world);
            let input = Input {
                guard: &guard,
                scheduler: &scheduler,
                plugins: &plugins,
                usage: &usage,
                memory: &memory,
                under_way: &under_way,
                may_surge: true,
                ..Input::new(&policy, Timestamp::now())
            };
            (plan_within(&mut world, &input, &mut evicting), evicting)
        })
        .await?;
        self.departures = evicting.departures;
        self.reporter.cycle_finished(&plan, start.elapsed());
        evicting.progress.failure.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// A threshold that cannot be resolved would silence its profile for good.
    pub fn check_start(&self, cluster: &Cluster) -> Result<(), Error> {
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
