//! Decides one workload's waiting requests from live reads, and commits them in one write.

use std::sync::Arc;
use std::time::Duration;

use evictwise_client::{ApiServer, Error, Stored, Written};
use evictwise_model::{Cluster, Controller, CustomSize, Meta, Scale, Timestamp, Workload};
use evictwise_rules::ledger::LedgerRecord;
use evictwise_rules::{BudgetBlock, Case, DELETION_COST, Exemption, Verdict};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::sync::{Mutex, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use super::pending::{PendingReview, Undecided};
use crate::context::Context;
use crate::pod_patch;

const READS_AT_ONCE: usize = 8;
/// An operator that is down can make its objects unreadable, which must not hold a drain.
const SCALE_PATIENCE: Duration = Duration::from_secs(1);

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
    /// Of a kind that the guard cannot read, but for its scale.
    CustomResource(Scale),
}

impl Owner {
    /// `with_scale` is false where ReplicaSets tell a custom resource's size.
    async fn read(
        server: &ApiServer,
        workload: &Workload,
        with_scale: bool,
    ) -> Result<Self, Error> {
        let Some(kind) = workload.builtin() else {
            let scale = match with_scale {
                true => timeout(SCALE_PATIENCE, server.scale(workload)).await.ok(),
                false => None,
            };
            // The mirror meets the same error, and logs it.
            return Ok(Self::CustomResource(scale.and_then(Result::ok).unwrap_or_default()));
        };
        let owner = server.controller(kind, &workload.namespace, &workload.name).await?;
        Ok(owner.map_or(Self::Deleted, |owner| Self::Found(owner.into())))
    }

    fn generation(&self) -> Option<i64> {
        if let Self::Found(owner) = self { Some(owner.meta.generation) } else { None }
    }
}

/// `instances_turn` is held while a record is in use that several workloads share. Each of those has
/// its own queue, and without it they would keep making each other's writes conflict.
pub async fn answer(
    context: &Context,
    workload: &Workload,
    mut batch: Vec<QueuedReview>,
    instances_turn: &Mutex<()>,
) {
    let Some(deadline) = batch.iter().map(|queued| queued.deadline).max() else { return };
    let until_committed = async {
        loop {
            batch.retain(|queued| !queued.is_abandoned());
            let shares_record = batch.iter().any(|it| it.review.instances_record.is_some());
            let _turn = if shares_record { Some(instances_turn.lock().await) } else { None };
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
    let instances_record = batch.iter().find_map(|queued| queued.review.instances_record.clone());
    let of_instances = async {
        match &instances_record {
            Some(name) => context.ledger.read(name).await.map(Some),
            None => Ok(None),
        }
    };
    let with_scale = batch.iter().any(|queued| queued.review.has_custom_controller);
    let (mut stored, mut of_instances, owner, ()) = tokio::try_join!(
        record,
        of_instances,
        Owner::read(server, workload, with_scale),
        read_pods(server, batch, |review| review.known_pod().is_none()),
    )?;
    // An unready pod passes for free. Read before the record, it could have turned Ready since,
    // and a sibling been cleared on the strength of that.
    let is_unready: fn(&PendingReview) -> bool =
        |review| review.pod.as_ref().is_some_and(|pod| pod.is_active() && !pod.is_ready());
    read_pods(server, batch, is_unready).await?;

    let started = Instant::now();
    let freshness = context.check_freshness();
    let (answers, writes) = {
        let cluster = context.mirror.read().await;
        let now = Timestamp::now();
        for stored in [&mut stored].into_iter().chain(&mut of_instances) {
            stored.value.expire(now, context.config().holds.forget_after.0);
        }
        let mut decider = Decider {
            context,
            workload,
            cluster: &cluster,
            owner: &owner,
            freshness,
            now,
            record: &mut stored.value,
            of_instances: of_instances.as_mut().map(|stored| &mut stored.value),
            writes: Writes::default(),
        };
        (Vec::from_iter(batch.iter_mut().map(|queued| decider.decide(queued))), decider.writes)
    };
    batch.iter_mut().for_each(|queued| queued.review.time_spent += started.elapsed());
    // The live pod may be one that no rule holds.
    let refuses_cached_pod = batch.iter().zip(&answers).any(|(queued, answer)| {
        queued.review.cached_pod.is_some() && answer.as_ref().is_ok_and(Verdict::is_refused)
    });
    if refuses_cached_pod || writes.lacks_instances_record {
        return Ok(None);
    }
    if let Some(stored) = of_instances.as_mut().filter(|_| writes.has_instances_record_changed)
        && commit(context, stored).await? == Written::Conflict
    {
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
        if Owner::read(server, workload, false).await?.generation() != owner.generation() {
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
    has_instances_record_changed: bool,
    /// A pod would be allowed without the record of its fellow instances having been read.
    lacks_instances_record: bool,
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
    of_instances: Option<&'a mut LedgerRecord>,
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
        if let Owner::CustomResource(scale) = *self.owner {
            case = case.with_custom_size(CustomSize { scale, pods: self.record.recent_pods() });
        }
        if !case.is_guarded() {
            return Ok(case.exempt_verdict(review.caller, &[]));
        }
        if case.workload.as_ref() != Some(self.workload) {
            return Err(Undecided("the pod has just changed its owner".to_owned()));
        }
        match self.owner {
            Owner::Found(owner) => case.set_owner(owner),
            Owner::Deleted => return Ok(case.allowed_verdict(Some(Exemption::Unwanted))),
            Owner::CustomResource(_) => {}
        }

        let instances_record = case.instances_record();
        let unread = LedgerRecord::default();
        let of_instances = self.of_instances.as_deref().unwrap_or(&unread);
        let verdict = match &self.freshness {
            Ok(()) => review.decide(&case, self.record, of_instances, self.context, self.now),
            Err(why) => case.undecided(review.caller, why),
        };
        let has_read_instances =
            instances_record.is_none() || of_instances.workload == instances_record;
        if !verdict.is_refused() && !has_read_instances {
            review.instances_record = instances_record;
            self.writes.lacks_instances_record = true;
        }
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
            if let Some(record) = &mut self.of_instances {
                record.record_allowed(&case.pod.meta.uid, self.now)?;
                self.writes.has_instances_record_changed = true;
            }
            if review.has_custom_controller {
                let pods = self.cluster.pods_of(self.workload);
                let ready = pods.iter().filter(|pod| pod.is_ready()).count();
                self.record.record_size(ready as u32, self.now);
            }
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
