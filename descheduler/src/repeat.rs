//! Cycles at intervals, on a model that watches keep current.

use std::{convert::Infallible, time::Duration};

use evictwise_client::{Change, KindsToRead, Mirror};
use evictwise_model::Timestamp;
use tokio::sync::{Notify, broadcast};
use tokio::time::{self, Instant, MissedTickBehavior};
use tracing::{debug, warn};

use crate::{
    Error, cycle::Runner, election::Leadership, reporter::log_outcome, schedule::Schedule,
    usage::SAMPLE_PERIOD,
};

/// Beyond this, the watches are not known to work, and a plan could rest on pods that have gone.
const MAX_STALENESS: Duration = Duration::from_secs(45);

pub(crate) async fn wait_until_fresh(mirror: &Mirror) {
    let is_fresh = || mirror.staleness().is_some_and(|age| age <= MAX_STALENESS);
    if !is_fresh() {
        warn!("the next cycle waits for the watches to catch up");
    }
    while !is_fresh() {
        time::sleep(Duration::from_secs(1)).await;
    }
}

impl Runner {
    pub(crate) async fn repeat(
        &mut self,
        interval: Duration,
        leadership: Option<Leadership>,
    ) -> Result<(), Error> {
        let mirror = Mirror::start(&self.server, &KindsToRead::default());
        let stop = self.stop.clone();
        let Some(()) = stop.run_until_cancelled(mirror.synced()).await.transpose()? else {
            return Ok(());
        };
        self.files.reload();
        self.check_priority_classes(&*mirror.read().await)?;

        stop.run_until_cancelled(self.outcomes.sync()).await;

        let outcomes = self.outcomes.clone();
        let node_opened = Notify::new();
        let changes = mirror.subscribe();
        let server = self.server.clone();
        let may_write = !self.reporter.dry_run;
        let cycles = async {
            let mut schedule = Schedule::new(interval, Instant::now());
            while stop
                .run_until_cancelled(self.wait(&mut schedule, &mirror, &node_opened))
                .await
                .is_some()
            {
                self.files.reload();
                self.note_waiting_profiles(&mut schedule, &mirror).await;
                let kind = schedule.cycle_started(Instant::now());
                self.report_denied(mirror.status().denied);
                match self.cycle(kind, mirror.lock(), leadership.clone()).await {
                    Err(error @ Error::Cluster(_)) => warn!("{error}"),
                    result => result?,
                }
                self.note_waiting_profiles(&mut schedule, &mirror).await;
                schedule.cycle_ended(self.unfinished.take(), Instant::now());
            }
            Ok(())
        };
        tokio::select! {
            result = cycles => result,
            never = outcomes.watch(&mirror, log_outcome) => match never {},
            never = server.keep_marks_current(&mirror), if may_write => match never {},
            never = notice_nodes(changes, &node_opened) => match never {},
        }
    }

    /// Tells the schedule which profiles a pause, their windows or the hourly limit keep from moving.
    async fn note_waiting_profiles(&mut self, schedule: &mut Schedule, mirror: &Mirror) {
        self.observe(&*mirror.read().await);
        let policy = self.files.policy();
        let now = Timestamp::now();
        let moves = self.outcomes.memory().hourly_moves.count(now);
        let all_wait =
            self.pause.is_paused() || policy.limits.per_hour.is_some_and(|most| moves >= most);
        let waits = |index: &usize| all_wait || !policy.is_in_window(&policy.profiles[*index], now);
        schedule.profiles_wait((0..policy.profiles.len()).filter(waits).collect(), Instant::now());
    }

    /// Returns once a cycle is due and the model is fresh.
    async fn wait(&mut self, schedule: &mut Schedule, mirror: &Mirror, node_opened: &Notify) {
        let mut periodic = time::interval_at(Instant::now() + SAMPLE_PERIOD, SAMPLE_PERIOD);
        periodic.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                () = time::sleep_until(schedule.due()) => break,
                () = node_opened.notified() => schedule.node_opened(Instant::now()),
                _ = periodic.tick() => {
                    self.files.reload();
                    self.note_waiting_profiles(schedule, mirror).await;
                    self.usage.sample(&self.files.policy()).await;
                }
            }
        }
        wait_until_fresh(mirror).await;
    }
}

async fn notice_nodes(
    mut changes: broadcast::Receiver<Change>,
    node_opened: &Notify,
) -> Infallible {
    loop {
        match changes.recv().await {
            Ok(Change::NodeSchedulable { name }) => {
                debug!(node = %name, "a node can take pods; a cycle will start soon");
                node_opened.notify_one();
            }
            // A node that is missed waits for the regular cycle.
            Ok(_) | Err(broadcast::error::RecvError::Lagged(_)) => {}
            Err(broadcast::error::RecvError::Closed) => return std::future::pending().await,
        }
    }
}
