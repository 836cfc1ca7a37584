//! The flag that tells every command how the cluster's schedulers are set up.

use std::path::PathBuf;

use evictwise_config::{Limits, Source};
use evictwise_placement::SchedulerConfig;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SchedulerArgs {
    /// A KubeSchedulerConfiguration, bare or in a ConfigMap; repeat it for each scheduler. Without
    /// one, default-scheduler is taken to be stock.
    #[arg(long, value_name = "FILE")]
    scheduler_config: Vec<PathBuf>,
}

impl SchedulerArgs {
    pub fn load(&self) -> Result<SchedulerConfig, evictwise_config::Error> {
        let sources = self.scheduler_config.iter().map(|path| Source::read(path, Limits::SETTINGS));
        let config = SchedulerConfig::read(&sources.collect::<Result<Vec<_>, _>>()?)?;
        for profile in &config.profiles {
            for cause in
                profile.doubt.iter().chain(profile.extenders.iter().map(|extender| &extender.doubt))
            {
                tracing::warn!(scheduler = %profile.scheduler_name, %cause, "some predictions will be unknown");
            }
        }
        Ok(config)
    }
}
