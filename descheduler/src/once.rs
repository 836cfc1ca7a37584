//! A single run, as of a CronJob: one regular cycle, and its follow-ups.

use std::{sync::Arc, time::Duration};

use evictwise_client::{KindsToRead, Loaded, Mirror};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{info, warn};

use crate::repeat::wait_until_fresh;
use crate::schedule::{CycleKind, Schedule};
use crate::{Error, cycle::Runner};

/// A run leaves its moves to the next after this long.
const LONGEST_RUN: Duration = Duration::from_mins(10);
/// Or this long after its last move, unless it only waits for replacements to start.
const LONGEST_STANDSTILL: Duration = Duration::from_mins(2);

impl Runner {
    pub(crate) async fn once(&mut self) -> Result<(), Error> {
        let stop = self.stop.clone();
        let kinds = KindsToRead::default();
        let load = async { self.server.load(&kinds, &mut ()).await };
        let Some(Loaded { cluster, denied, versions, .. }) =
            stop.run_until_cancelled(load).await.transpose()?
        else {
            return Ok(());
        };
        self.report_denied(denied);
        self.check_priority_classes(&cluster)?;
        stop.run_until_cancelled(self.outcomes.sync()).await;
        let cluster = Arc::new(Mutex::new(cluster));
        let result = self.cycle(CycleKind::Regular, Arc::clone(&cluster).lock_owned(), None).await;
        if self.unfinished.is_none_or(|cycle| !cycle.has_moved) {
            // The process ends next, which frees it much faster than a drop.
            std::mem::forget(cluster);
            return result;
        }
        let cluster = std::mem::take(&mut *cluster.lock().await);
        let mirror = Mirror::resume(&self.server, &kinds, cluster, versions);
        // An error that ends no cycle, such as one namespace's refusal, does not end the run either.
        result.and(self.follow_up(&mirror).await)
    }

    /// Moves start slowly, so the regular cycle has made only the first few.
    async fn follow_up(&mut self, mirror: &Mirror) -> Result<(), Error> {
        let stop = self.stop.clone();
        let started = Instant::now();
        let mut last_move = started;
        let mut schedule = Schedule::new(LONGEST_RUN, started);
        schedule.cycle_started(started);
        let mut result = Ok(());
        while let Some(unfinished) = self.unfinished.take() {
            let now = Instant::now();
            if unfinished.has_moved {
                last_move = now;
            }
            schedule.cycle_ended(Some(unfinished), now);
            let due = schedule.due();
            let stands_still = !unfinished.lacks_slots && due > last_move + LONGEST_STANDSTILL;
            if stands_still || due >= started + LONGEST_RUN {
                info!("the remaining moves are left to the next run");
                break;
            }
            let wait = async {
                self.outcomes.sync().await;
                sleep_until(due).await;
                let watched = async {
                    mirror.synced().await.ok()?;
                    wait_until_fresh(mirror).await;
                    Some(())
                };
                timeout(LONGEST_STANDSTILL, watched).await.ok().flatten()
            };
            match stop.run_until_cancelled(wait).await {
                Some(Some(())) => {
                    result = result.and(self.cycle(CycleKind::FollowUp, mirror.lock(), None).await);
                }
                Some(None) => {
                    warn!(
                        "cannot watch the cluster, so the remaining moves are left to the next run"
                    );
                }
                None => {}
            }
        }
        result
    }
}
