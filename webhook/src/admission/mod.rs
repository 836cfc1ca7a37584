//! From a request to its verdict.
//!
//! The cache may repeat a refusal, which at worst costs the caller a retry. Only live reads and a
//! write to the ledger may allow an eviction.

mod batch;
mod claim;
mod queue;

use std::sync::Arc;
use std::time::Duration;

use evictwise_client::ledger::MAX_STALENESS;
use evictwise_model::{Timestamp, Workload};
use evictwise_rules::{CallerKind, Case, Exemption, GuardConfig, Mode, Outcome, Refusal, Verdict};
pub use queue::Queues;
use tokio::time::{Instant, timeout_at};

use self::claim::Claim;
use crate::Guard;
use crate::review::EvictionRequest;

const LOCK_PATIENCE: Duration = Duration::from_millis(200);

/// Why there is no verdict, as a phrase for the caller.
#[derive(Clone, Debug)]
struct Undecided(String);

impl Undecided {
    fn late() -> Self {
        Self("the API server is slow to answer, or the guard is overloaded".to_owned())
    }
}

impl<E: std::error::Error> From<E> for Undecided {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

enum Step {
    Answer(Box<Verdict>),
    /// The answer has to go through this workload's sheet.
    Queue(Workload),
}

impl Guard {
    /// Always answers by the deadline.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        request: &Arc<EvictionRequest>,
        deadline: Instant,
    ) -> Verdict {
        let config = self.config();
        let claim = Claim::new(Arc::clone(request), Arc::clone(&config));
        let caller = claim.caller;
        match timeout_at(deadline, self.decide(claim, deadline))
            .await
            .unwrap_or_else(|_| Err(Undecided::late()))
        {
            Ok(verdict) => verdict,
            Err(Undecided(why)) => self.fall_back(request, &config, caller, &why).await,
        }
    }

    async fn decide(
        self: &Arc<Self>,
        mut claim: Claim,
        deadline: Instant,
    ) -> Result<Verdict, Undecided> {
        if claim.config.strongest_mode_in(&claim.request.namespace) == Mode::Off {
            return Ok(Verdict::exempt(Exemption::ModeOff));
        }
        if !self.mirror.is_synced() {
            return Err(Undecided(self.why_unsynced()));
        }
        let step = match self.consult_cache(&mut claim).await {
            Some(step) => step,
            None => self.look_up(&mut claim).await?,
        };
        match step {
            Step::Answer(verdict) => {
                self.metrics.decision_duration.observe(claim.deciding.as_secs_f64());
                Ok(*verdict)
            }
            Step::Queue(workload) => {
                let request = Arc::clone(&claim.request);
                let verdict = self.enqueue(workload, claim, deadline).await?;
                Ok(if request.dry_run {
                    verdict
                } else {
                    self.start_surge(verdict, &request.user).await
                })
            }
        }
    }

    /// None unless the cache shows a pod that the ledger covers.
    async fn consult_cache(&self, claim: &mut Claim) -> Option<Step> {
        let (started, is_fresh) = (Instant::now(), self.is_fresh());
        let (request, config) = (Arc::clone(&claim.request), Arc::clone(&claim.config));
        let cluster = self.mirror.read().await;
        let pod =
            cluster.pod_named(&request.namespace, &request.pod).filter(|pod| request.means(pod))?;
        let case = Case::new(&cluster, &config, pod.pod);
        let workload = case.workload.clone().filter(|_| case.is_guarded())?;

        let (mut sheet, now) = (self.ledger.last_seen(&workload), Timestamp::now());
        sheet.expire(now, config.holds.forget_after.0);
        let verdict = claim.judge(&case, &sheet, self, now);
        let is_repeat = verdict.is_refused()
            && !verdict.starts_surge()
            && !claim.note_holds(&case, &verdict, &mut sheet, now);
        claim.deciding += started.elapsed();
        Some(if is_fresh && is_repeat {
            Step::Answer(verdict.into())
        } else {
            Step::Queue(workload)
        })
    }

    /// A pod that the cache lacks, or shows as exempt, may be a workload's last Ready one by now.
    async fn look_up(&self, claim: &mut Claim) -> Result<Step, Undecided> {
        let found = {
            let _turn = self.queues.turn().await;
            claim.read_pod(&self.server).await?
        };
        let Some(pod) = found else {
            return Ok(Step::Answer(Verdict::exempt(Exemption::NoSuchPod).into()));
        };
        let started = Instant::now();
        let cluster = self.mirror.read().await;
        let case = Case::new(&cluster, &claim.config, &pod);
        let step = match case.workload.clone().filter(|_| case.is_guarded()) {
            Some(workload) => Step::Queue(workload),
            None => Step::Answer(case.exempt(case.exemption(claim.caller)).into()),
        };
        claim.pod = Some(pod);
        claim.deciding += started.elapsed();
        Ok(step)
    }

    pub(crate) fn is_fresh(&self) -> bool {
        self.check_freshness().is_ok()
    }

    /// Entries in the ledger cover only so much lag. Ask before reading the cache.
    fn check_freshness(&self) -> Result<(), Undecided> {
        match self.mirror.staleness() {
            Some(lag) if lag <= MAX_STALENESS => Ok(()),
            Some(lag) => Err(Undecided(format!("its watches may be {} s behind", lag.as_secs()))),
            None => Err(Undecided(self.why_unsynced())),
        }
    }

    async fn fall_back(
        &self,
        request: &EvictionRequest,
        config: &GuardConfig,
        caller: CallerKind,
        why: &str,
    ) -> Verdict {
        let EvictionRequest { namespace, pod, .. } = request;
        // The deadline has passed or is near, and a relist can hold the lock for longer than is left.
        let cluster = tokio::time::timeout(LOCK_PATIENCE, self.mirror.read()).await.ok();
        if let Some(cluster) = cluster.filter(|_| self.mirror.is_synced())
            && let Some(pod) = cluster.pod_named(namespace, pod)
        {
            return Case::new(&cluster, config, pod.pod).undecided(caller, why);
        }
        let mode = if caller == CallerKind::Exempt {
            Mode::Off
        } else {
            config.strongest_mode_in(namespace)
        };
        let outcome = Outcome::in_mode(mode, Refusal::unavailable(namespace, pod, why));
        Verdict { outcome, ..Verdict::default() }
    }
}
