//! The policy and the guard's configuration, each at its last good value.

use std::{fmt::Display, sync::Arc};

use evictwise_config::{Reload, Reloader};
use evictwise_planner::Plugins;
use evictwise_planner::policy::{self, Invalid, Loaded, Policy};
use evictwise_rules::GuardConfig;
use tracing::{error, info, warn};

use crate::{Error, PolicySource, Settings, metrics::Metrics};

pub(crate) struct Files {
    policy: Reloadable<Policy, Invalid>,
    guard: Option<Reloadable<GuardConfig, evictwise_config::Error>>,
    metrics: Metrics,
}

enum Reloadable<T, E> {
    Fixed(Arc<T>),
    File(Reloader<T, E>),
}

impl Files {
    pub fn open(
        settings: &Settings,
        plugins: Arc<Plugins>,
        metrics: Metrics,
    ) -> Result<Self, Error> {
        let policy = match settings.policy.clone() {
            PolicySource::Fixed(policy) => Reloadable::Fixed(policy.into()),
            PolicySource::File { path, overrides } => {
                metrics.set_file_valid("policy", true);
                Reloadable::File(Reloader::open(path, move |source| {
                    let Loaded { mut policy, warnings } = policy::read(source, &*plugins)?;
                    warnings.iter().for_each(|warning| warn!("{}", warning.text()));
                    overrides.apply(&mut policy);
                    Ok::<_, Invalid>(policy)
                })?)
            }
        };
        let guard = match &settings.guard_config {
            None => None,
            Some(path) => {
                metrics.set_file_valid("guard-config", true);
                Some(Reloadable::File(Reloader::open(path, |source| {
                    let (config, warnings) = GuardConfig::read(source)?;
                    warnings.iter().for_each(|warning| warn!("{warning}"));
                    Ok(config)
                })?))
            }
        };
        Ok(Self { policy, guard, metrics })
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.current()
    }

    /// None without `--guard-config`.
    pub fn guard_config(&self) -> Option<Arc<GuardConfig>> {
        self.guard.as_ref().map(Reloadable::current)
    }

    pub fn reload(&mut self) {
        self.policy.reload("policy", &self.metrics);
        if let Some(guard) = &mut self.guard {
            guard.reload("guard-config", &self.metrics);
        }
    }
}

impl<T, E: Display + From<evictwise_config::Error>> Reloadable<T, E> {
    fn current(&self) -> Arc<T> {
        match self {
            Self::Fixed(value) => value.clone(),
            Self::File(reloader) => reloader.current().clone(),
        }
    }

    fn reload(&mut self, file: &'static str, metrics: &Metrics) {
        let Self::File(reloader) = self else { return };
        match reloader.poll() {
            Reload::Unchanged => {}
            Reload::Loaded(_) => {
                metrics.set_file_valid(file, true);
                info!(file, "reloaded");
            }
            Reload::Rejected(fault) => {
                metrics.set_file_valid(file, false);
                error!(file, "keeping the last good version: {fault}");
            }
        }
    }
}
