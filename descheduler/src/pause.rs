//! Notices when moves may no longer start, and when they may again.

use std::{collections::BTreeSet, time::Duration};

use evictwise_client::ApiServer;
use evictwise_model::{Cluster, Kind, Object, Timestamp};
use evictwise_rules::Pause;
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use crate::cycle::Runner;

const READ_EVERY: Duration = Duration::from_secs(2);

/// Reads the annotation live, since no watch changes the model during a cycle.
pub(crate) struct LivePause {
    last_read: Instant,
    found: Option<Pause>,
}

impl LivePause {
    /// For a model that was just taken.
    pub fn new() -> Self {
        Self { last_read: Instant::now(), found: None }
    }

    /// A pause lasts for the rest of the cycle. Where the read fails, the model stands.
    pub async fn read(&mut self, server: &ApiServer) -> Option<Pause> {
        if self.found.is_none() && self.last_read.elapsed() >= READ_EVERY {
            let read = server.get(Kind::Namespace, "", server.default_namespace());
            if let Ok(Ok(Some(Object::Namespace(namespace)))) = timeout(READ_EVERY, read).await {
                self.found = Pause::by_annotation(&namespace);
            }
            self.last_read = Instant::now();
        }
        self.found.clone()
    }
}

impl Runner {
    /// Logs a pause's start and end, and shows it in the metrics.
    pub(crate) fn report_pause(&mut self, cluster: &Cluster) {
        let own = [self.server.default_namespace().to_owned()];
        let pause = Pause::find(cluster, &own, &self.outcomes.memory(), Timestamp::now());
        let reason = pause.as_ref().map(<&str>::from);
        match pause {
            _ if reason == self.pause_reason => {}
            Some(pause) => warn!("{pause}"),
            None => info!("the descheduler is no longer paused"),
        }
        self.reporter.metrics.set_paused(reason);
        self.pause_reason = reason;
    }

    /// The profiles that a pause, their windows or the hourly limit keep from any move just now.
    pub(crate) fn waiting_profiles(&mut self, cluster: &Cluster) -> BTreeSet<usize> {
        self.report_pause(cluster);
        let (policy, now) = (self.files.policy(), Timestamp::now());
        let moves = self.outcomes.memory().hourly_moves.count(now);
        let all_wait =
            self.pause_reason.is_some() || policy.limits.per_hour.is_some_and(|most| moves >= most);
        let waits = |index: &usize| all_wait || !policy.is_in_window(&policy.profiles[*index], now);
        (0..policy.profiles.len()).filter(waits).collect()
    }
}
