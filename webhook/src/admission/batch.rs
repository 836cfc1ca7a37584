//! Decides one workload's waiting requests from live reads, and commits them in one write.

use std::sync::Arc;

use evictwise_client::{ApiServer, Error, Stored, Written};
use evictwise_model::{Cluster, Controller, Meta, Timestamp, Workload};
use evictwise_rules::ledger::LedgerRecord;
use evictwise_rules::{BudgetBlock, Case, DELETION_COST, Exemption, Verdict};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::pending::{PendingReview, Undecided};
use crate::context::Context;
use crate::pod_patch;

const READS_AT_ONCE: usize = 8;

type Answer = Result<Verdict, Undecided>;

pub struct QueuedReview {
    pub review: PendingReview,
    pub deadline: Instant,
    pub reply: oneshot::Sender<Answer>,
}

impl QueuedReview {
    /// Its caller has been told `Unavailable`, or has hung up.
    pub fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }
}

/// The workload's own object, read live.
enum Owner {
    Found(Box<Controller>),
    Deleted,
    /// Of a kind that the guard cannot read.
    CustomResource,
}

impl Owner {
    async fn read(server: &ApiServer, workload: &Workload) -> Result<Self, Error> {
        let Some(kind) = workload.builtin() else { return Ok(Self::CustomResource) };
        let owner = server.controller(kind, &workload.namespace, &workload.name).await?;
        Ok(owner.map_or(Self::Deleted, |owner| Self::Found(owner.into())))
    }

    fn generation(&self) -> Option<i64> {
        if let Self::Found(owner) = self { Some(owner.meta.generation) } else { None }
    }
}

pub async fn answer(context: &Context, workload: &Workload, mut batch: Vec<QueuedReview>) {
    let Some(deadline) = batch.iter().map(|queued| queued.deadline).max() else { return };
    let until_committed = async {
        loop {
            batch.retain(|queued| !queued.is_abandoned());
            if let Some(answers) = try_to_decide(context, workload, &mut batch).await? {
                return Ok::<_, Undecided>(answers);
            }
        }
    };
    match timeout_at(deadline, until_committed).await.unwrap_or_else(|_| Err(Undecided::late())) {
        Ok(answers) => {
            for (QueuedReview { mut review, reply, .. }, answer) in batch.into_iter().zip(answers) {
                if let Some(tracked) = answer.iter().find_map(|it| review.take_tracked(it)) {
                    context.outcomes.follow(tracked);
                }
                context.reporter.metrics.decision_duration.observe(review.time_spent.as_secs_f64());
                reply.send(answer).unwrap_or_default();
            }
        }
        Err(why) => batch.into_iter().for_each(|queued| drop(queued.reply.send(Err(why.clone())))),
    }
}

/// None if the record or the workload changed meanwhile, or more has to be read after all.
async fn try_to_decide(
    context: &Context,
    workload: &Workload,
    batch: &mut [QueuedReview],
) -> Result<Option<Vec<Answer>>, Error> {
    let server = &context.server;
    // Most workloads have no record, and creating one tests that as surely as a read.
    let expects_write = batch.iter().any(|queued| queued.review.expects_write);
    let assumed = expects_write.then(|| context.ledger.assume_absent(workload)).flatten();
    let is_assumed = assumed.is_some();
    // A record is assumed only once, so a second try reads the pods too.
    if !is_assumed {
        batch.iter_mut().for_each(|queued| queued.review.cached_pod = None);
    }
    let record = async {
        match assumed {
            Some(stored) => Ok(stored),
            None => context.ledger.read(workload).await,
        }
    };
    let (mut stored, owner, ()) = tokio::try_join!(
        record,
        Owner::read(server, workload),
        read_pods(server, batch, |review| review.known_pod().is_none()),
    )?;
    // An unready pod passes for free. Read before the record, it could have turned Ready since,
    // and a sibling been cleared on the strength of that.
    let is_unready: fn(&PendingReview) -> bool =
        |review| review.pod.as_ref().is_some_and(|pod| pod.is_active() && !pod.is_ready());
    read_pods(server, batch, is_unready).await?;

    let (started, freshness) = (Instant::now(), context.check_freshness());
    let (answers, writes) = {
        let (cluster, now) = (context.mirror.read().await, Timestamp::now());
        stored.value.expire(now, context.config().holds.forget_after.0);
        let mut decider = Decider {
            context,
            workload,
            cluster: &cluster,
            owner: &owner,
            freshness,
            now,
            record: &mut stored.value,
            writes: Writes::default(),
        };
        (Vec::from_iter(batch.iter_mut().map(|queued| decider.decide(queued))), decider.writes)
    };
    batch.iter_mut().for_each(|queued| queued.review.time_spent += started.elapsed());
    // The live pod may be one that no rule holds.
    let refuses_cached_pod = batch.iter().zip(&answers).any(|(queued, answer)| {
        queued.review.cached_pod.is_some() && answer.as_ref().is_ok_and(Verdict::is_refused)
    });
    if refuses_cached_pod {
        return Ok(None);
    }
    let is_record_confirmed = match writes.has_record_changed {
        true => commit(context, &mut stored).await? == Written::Done,
        false => !is_assumed,
    };
    if !is_record_confirmed {
        return Ok(None);
    }
    if !writes.lowest_deletion_cost.is_empty() {
        set_lowest_deletion_cost(server, &writes.lowest_deletion_cost).await;
        // A scale-down from now on takes these pods. One since the first read may take a sibling.
        if Owner::read(server, workload).await?.generation() != owner.generation() {
            return Ok(None);
        }
    }
    Ok(Some(answers))
}

async fn read_pods(
    server: &ApiServer,
    batch: &mut [QueuedReview],
    needs_read: fn(&PendingReview) -> bool,
) -> Result<(), Error> {
    let mut reads = Vec::new();
    for QueuedReview { review, .. } in batch.iter_mut().filter(|it| needs_read(&it.review)) {
        reads.push(async {
            review.pod = review.read_pod(server).await?;
            Ok(())
        });
    }
    stream::iter(reads).buffer_unordered(READS_AT_ONCE).try_collect().await
}

async fn commit(context: &Context, stored: &mut Stored<LedgerRecord>) -> Result<Written, Error> {
    let written = context.ledger.write(stored).await;
    context.reporter.metrics.count_ledger_write(match written {
        Ok(Written::Done) => "written",
        Ok(Written::Conflict) => "conflict",
        Err(_) => "error",
    });
    written
}

/// A failure leaves the eviction as safe as it would be under a budget, so it goes ahead.
async fn set_lowest_deletion_cost(server: &ApiServer, pods: &[Meta]) {
    for pod in pods {
        let change = json!({"annotations": {DELETION_COST: i32::MIN.to_string()}});
        if let Err(error) = pod_patch::ignoring_resource_version(server, pod, change).await {
            tracing::debug!(%pod, %error, "cannot set a deletion cost");
        }
    }
}

/// What has to be stored before the verdicts are given.
#[derive(Default)]
struct Writes {
    has_record_changed: bool,
    lowest_deletion_cost: Vec<Meta>,
}

/// Decides requests one after another from one set of reads.
struct Decider<'a> {
    context: &'a Context,
    workload: &'a Workload,
    cluster: &'a Cluster,
    owner: &'a Owner,
    freshness: Result<(), String>,
    now: Timestamp,
    record: &'a mut LedgerRecord,
    writes: Writes,
}

impl Decider<'_> {
    fn decide(&mut self, queued: &mut QueuedReview) -> Answer {
        if queued.is_abandoned() {
            return Err(Undecided::late());
        }
        let review = &mut queued.review;
        let Some(pod) = review.known_pod().cloned() else {
            return Ok(Verdict::exempt(Exemption::NoSuchPod));
        };
        let config = Arc::clone(&review.config);
        let mut case = Case::new(self.cluster, &config, &pod);
        if !case.is_guarded() {
            return Ok(case.allowed_verdict(case.exemption(review.caller)));
        }
        if case.workload.as_ref() != Some(self.workload) {
            return Err(Undecided("the pod has just changed its owner".to_owned()));
        }
        match self.owner {
            Owner::Found(owner) => case.owner = Some(owner),
            Owner::Deleted => return Ok(case.allowed_verdict(Some(Exemption::Unwanted))),
            Owner::CustomResource => {}
        }

        let verdict = match &self.freshness {
            Ok(()) => review.decide(&case, self.record, self.context, self.now),
            Err(why) => case.undecided(review.caller, why),
        };
        if !review.request.dry_run {
            self.stage_writes(review, &case, &verdict)?;
        }
        Ok(verdict)
    }

    /// Even a pod that no rule applies to is listed, since its siblings must not count on it. One
    /// that a budget blocks is not, since it will stay.
    fn stage_writes(
        &mut self,
        review: &PendingReview,
        case: &Case,
        verdict: &Verdict,
    ) -> Result<(), Undecided> {
        if verdict.is_refused() {
            self.writes.has_record_changed |=
                review.record_holds(case, verdict, self.record, self.now);
        } else if BudgetBlock::of(self.cluster, case.pod).is_none() {
            self.record.record_allowed(&case.pod.meta.uid, self.now)?;
            self.writes.has_record_changed = true;
            // The right to patch pods comes with surge.
            if self.context.surges.may_start
                && !review.request.pins_version
                && case.needs_lowest_deletion_cost(&Vec::from_iter(self.record.cleared().cloned()))
            {
                self.writes.lowest_deletion_cost.push(case.pod.meta.clone());
            }
        }
        Ok(())
    }
}
