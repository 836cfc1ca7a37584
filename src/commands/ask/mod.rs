//! The commands that only read: a cluster or a log in, a report out.

pub mod audit;
pub mod check_drain;
pub mod explain;
mod output;
pub mod plan;
pub mod snapshot;
mod source;

use std::path::PathBuf;

use evictwise_inspect::Setup;
use evictwise_model::Timestamp;
use evictwise_rules::GuardConfig;

use self::source::{Source, SourceArgs};
use crate::logging::{self, LogFormat};
use crate::scheduler_args::SchedulerArgs;

/// How the programs whose decisions are foretold are configured.
#[derive(clap::Args)]
#[command(next_help_heading = "Configuration")]
struct SetupArgs {
    /// The guard's configuration file; without one, its defaults apply
    #[arg(long, value_name = "FILE")]
    guard_config: Option<PathBuf>,

    /// Answer for a cluster without the guard, where only disruption budgets refuse an eviction and nothing is surged
    #[arg(long)]
    no_guard: bool,

    #[command(flatten)]
    scheduler: SchedulerArgs,
}

impl SetupArgs {
    /// Reads the configuration and then the cluster, whose time becomes that of the setup.
    async fn load_with(&self, source: &SourceArgs) -> anyhow::Result<(Setup, Source)> {
        // What the cluster crate would log comes back as the report's warnings.
        logging::init(LogFormat::Text, "warn,evictwise_client=error")?;
        let guard = self.guard_config.as_deref().map(GuardConfig::load).transpose()?;
        let (guard, scheduler) = (guard.unwrap_or_default(), self.scheduler.load()?);
        let source = source.read(None).await?;
        let now = source.observed.time.unwrap_or_else(Timestamp::now);
        Ok((Setup { guard, has_guard: !self.no_guard, scheduler, ..Setup::new(now) }, source))
    }
}
