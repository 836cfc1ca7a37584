//! Ending every surge in flight, with or without a running guard.

use std::collections::BTreeMap;
use std::time::Duration;

use evictwise_client::ledger::Ledger;
use evictwise_client::{ApiServer, Error, Events};
use evictwise_model::Meta;
use evictwise_rules::SurgeLimits;
use evictwise_rules::surge::{MARKED, MARKER};
use tokio::time::{Instant, sleep};

use super::driver::{Driver, Hitch, Progress};
use super::slots::SharedSlots;

const POLL: Duration = Duration::from_millis(500);
const FLUSH_LIMIT: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub struct Undone {
    pub ended: usize,
    /// The pods that are still in mid-surge, each with the reason.
    pub left: BTreeMap<String, String>,
}

/// Gives released pods back, or evicts those whose replacement is available. `report` gets a line
/// for each. `namespace` is the guard's, so that the two share one ledger.
pub async fn undo_surges(
    server: &ApiServer,
    namespace: &str,
    patience: Duration,
    mut report: impl FnMut(&Meta, &str),
) -> Result<Undone, Error> {
    let (ledger, slots) = (Ledger::new(server, namespace), SharedSlots::new(server, namespace));
    let limits = SurgeLimits::default();
    let driver = Driver { server, ledger: &ledger, slots: &slots, limits: &limits, hurry: true };
    let events = Events::start(server, "evictwise.io/guard");
    let (started, mut undone) = (Instant::now(), Undone::default());
    loop {
        undone.left.clear();
        let (mut has_moved, mut is_worth_waiting) = (false, false);
        for pod in server
            .pods("", &format!("{MARKER}={MARKED}"))
            .await?
            .iter()
            .filter(|pod| !pod.meta.terminating)
        {
            let progress = driver.advance(&pod.meta).await;
            let is_hopeless = progress.as_ref().is_err_and(is_lasting);
            let why = match progress {
                Ok(Progress::Over) => continue,
                Ok(Progress::Evicted) => {
                    undone.ended += 1;
                    report(&pod.meta, "Evicted, since its Deployment no longer needs it.");
                    continue;
                }
                Ok(Progress::Withdrawn(story)) => {
                    (undone.ended, has_moved) = (undone.ended + 1, true);
                    report(&pod.meta, &story.message);
                    events.publish(story.event());
                    continue;
                }
                Ok(Progress::Waiting(wait)) => wait.to_string(),
                Ok(Progress::Overtaken) => "it keeps changing".to_owned(),
                Err(hitch) => hitch.to_string(),
            };
            is_worth_waiting |= !is_hopeless;
            undone.left.insert(pod.meta.to_string(), why);
        }
        // A pod that has been given back still has to be seen adopted.
        if !has_moved && (!is_worth_waiting || started.elapsed() >= patience) {
            events.flush(FLUSH_LIMIT).await;
            return Ok(undone);
        }
        sleep(POLL).await;
    }
}

/// A missing right or namespace will not turn up by waiting.
fn is_lasting(hitch: &Hitch) -> bool {
    matches!(hitch, Hitch::Api(error) if matches!(error.code(), Some(403 | 404)))
}
