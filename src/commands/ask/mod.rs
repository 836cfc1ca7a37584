//! The commands that only read: a cluster or a log in, a report out.

pub mod audit;
pub mod check_drain;
pub mod explain;
mod output;
pub mod plan;
pub mod snapshot;
mod source;

use std::path::PathBuf;

use evictwise_client::{
    ApiServer, INTENTS_LEASE, OutcomesUser, Store, StoredOutcomes, USUAL_NAMESPACE,
};
use evictwise_config::{self as config, Limits};
use evictwise_inspect::input::Observed;
use evictwise_model::Timestamp;
use evictwise_rules::GuardConfig;
use evictwise_simulation::Setup;

use self::source::{Source, SourceArgs};
use crate::logging::{self, LogFormat};
use crate::scheduler_args::SchedulerArgs;

/// How the programs whose decisions are foretold are configured.
#[derive(clap::Args)]
#[command(next_help_heading = "Configuration")]
struct SetupArgs {
    /// The guard's configuration: bare, in a ConfigMap, in Helm values or among manifests; without it, that of the running guard applies, or else the defaults
    #[arg(long, value_name = "FILE")]
    guard_config: Option<PathBuf>,

    /// Where the guard keeps its state, if that is not found
    #[arg(long, value_name = "NAME")]
    guard_namespace: Option<String>,

    /// Answer for a cluster without the guard, where only disruption budgets refuse an eviction and nothing is surged
    #[arg(long)]
    no_guard: bool,

    #[command(flatten)]
    scheduler: SchedulerArgs,
}

impl SetupArgs {
    /// Reads the configuration and then the cluster, whose time becomes that of the setup.
    async fn load_with(&self, source: &SourceArgs) -> anyhow::Result<(Setup, Source)> {
        // What the client would log comes back as the report's warnings.
        logging::init(LogFormat::Text, "warn,evictwise_client=error")?;
        let read = |path| GuardConfig::read(&config::Source::read(path, Limits::SETTINGS)?);
        let (given, warnings) = self.guard_config.as_deref().map(read).transpose()?.unzip();
        let scheduler = self.scheduler.load()?;
        let mut source = source.read(None).await?;
        source.observed.warnings.extend(warnings.iter().flatten().map(ToString::to_string));
        let now = source.observed.time.unwrap_or_else(Timestamp::now);
        let mut setup = Setup {
            has_guard: !self.no_guard,
            guard_namespace: self.guard_namespace.clone(),
            descheduler_namespaces: vec![
                self.guard_namespace.clone().unwrap_or(USUAL_NAMESPACE.to_owned()),
            ],
            scheduler,
            ..Setup::new(now)
        };
        if let Some(server) = &source.server {
            self.read_stored_state(server, &mut setup, &mut source.observed).await;
        }
        setup.guard = given.unwrap_or(setup.guard);
        Ok((setup, source))
    }

    /// What the running guard has published, and what it and the descheduler have learned.
    async fn read_stored_state(
        &self,
        server: &ApiServer,
        setup: &mut Setup,
        observed: &mut Observed,
    ) {
        let search = server.find_guard(self.guard_namespace.as_deref()).await;
        let memory = async |user, namespaces| {
            let stored = StoredOutcomes::find(server, namespaces, user).await;
            stored.into_memory(&observed.cluster, &setup.scheduler)
        };
        let of_guard = search.found.as_ref().map(|guard| std::slice::from_ref(&guard.namespace));
        (setup.guard_memory, setup.descheduler_memory) = tokio::join!(
            memory(OutcomesUser::Guard, of_guard.unwrap_or(&search.namespaces)),
            memory(OutcomesUser::Descheduler, &search.namespaces),
        );
        setup.descheduler_namespaces.clone_from(&search.namespaces);
        if let Some(guard) = search.found.as_ref().filter(|_| !self.no_guard) {
            let intents = Store::new(server, &guard.namespace).get(INTENTS_LEASE).await;
            setup.intents = intents.map(|stored| stored.value).unwrap_or_default();
            setup.guard_namespace = Some(guard.namespace.clone());
        }
        match (search.found, search.errors.last()) {
            _ if self.no_guard => {}
            (Some(guard), _) => (setup.guard, setup.guard_surges) = (guard.config, guard.surges),
            (None, Some(error)) if self.guard_config.is_none() => observed.warnings.push(format!(
                "the running guard's configuration could not be read, so its defaults are assumed: {error}"
            )),
            (None, _) => {}
        }
    }
}
