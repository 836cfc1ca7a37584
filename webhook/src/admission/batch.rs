//! Decides one workload's waiting requests from live reads, and commits them in one write.

use std::sync::Arc;

use evictwise_client::ledger::Sheet;
use evictwise_client::{Error, Stored, Written};
use evictwise_model::{Cluster, Controller, Pod, Timestamp, Workload};
use evictwise_rules::{BudgetBlock, Case, Exemption, Verdict};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::queue::Ticket;
use super::{Claim, Undecided};
use crate::Guard;

const READS_AT_ONCE: usize = 8;

type Answer = Result<Verdict, Undecided>;

/// All that the requests of one attempt are decided from.
struct Attempt<'a> {
    guard: &'a Guard,
    workload: &'a Workload,
    cluster: &'a Cluster,
    owner: &'a Owner,
    freshness: Result<(), Undecided>,
    now: Timestamp,
    sheet: &'a mut Sheet,
    must_write: bool,
}

/// The workload's own object, read live.
enum Owner {
    Found(Box<Controller>),
    Deleted,
    /// Of a kind that the guard cannot read.
    Foreign,
}

impl Guard {
    pub(super) async fn settle(&self, workload: &Workload, mut tickets: Vec<Ticket>) {
        let Some(deadline) = tickets.iter().map(|ticket| ticket.deadline).max() else { return };
        let attempts = async {
            loop {
                tickets.retain(|ticket| !ticket.is_abandoned());
                if let Some(answers) = self.attempt(workload, &mut tickets).await? {
                    return Ok::<_, Error>(answers);
                }
            }
        };
        let failure = match timeout_at(deadline, attempts).await {
            Ok(Ok(answers)) => {
                for (mut ticket, answer) in tickets.into_iter().zip(answers) {
                    if let Some(followed) =
                        answer.iter().find_map(|verdict| ticket.claim.take_followed(verdict))
                    {
                        self.outcomes.follow(followed);
                    }
                    self.metrics.decision_duration.observe(ticket.claim.deciding.as_secs_f64());
                    ticket.answer(answer);
                }
                return;
            }
            Ok(Err(error)) => Undecided::from(error),
            Err(_) => Undecided::late(),
        };
        tickets.into_iter().for_each(|ticket| ticket.answer(Err(failure.clone())));
    }

    /// None if another replica wrote the sheet first.
    async fn attempt(
        &self,
        workload: &Workload,
        tickets: &mut [Ticket],
    ) -> Result<Option<Vec<Answer>>, Error> {
        let (mut stored, owner, ()) = tokio::try_join!(
            self.ledger.read(workload),
            self.read_owner(workload),
            self.read_pods(tickets, Option::is_none),
        )?;
        // An unready pod passes for free. Read before the sheet, it could have turned Ready since,
        // and a sibling been cleared on the strength of that.
        self.read_pods(tickets, |pod| {
            pod.as_ref().is_some_and(|pod| pod.is_active() && !pod.is_ready())
        })
        .await?;

        let (started, freshness) = (Instant::now(), self.check_freshness());
        let (answers, must_write) = {
            let (cluster, now) = (self.mirror.read().await, Timestamp::now());
            stored.value.expire(now, self.config().holds.forget_after.0);
            let mut attempt = Attempt {
                guard: self,
                workload,
                cluster: &cluster,
                owner: &owner,
                freshness,
                now,
                sheet: &mut stored.value,
                must_write: false,
            };
            let answers: Vec<Answer> =
                tickets.iter_mut().map(|ticket| attempt.decide(ticket)).collect();
            (answers, attempt.must_write)
        };
        tickets.iter_mut().for_each(|ticket| ticket.claim.deciding += started.elapsed());
        let written = if must_write { self.commit(&mut stored).await? } else { Written::Done };
        Ok((written == Written::Done).then_some(answers))
    }

    async fn read_owner(&self, workload: &Workload) -> Result<Owner, Error> {
        let Some(kind) = workload.builtin() else { return Ok(Owner::Foreign) };
        let owner = self.server.controller(kind, &workload.namespace, &workload.name).await?;
        Ok(owner.map_or(Owner::Deleted, |owner| Owner::Found(owner.into())))
    }

    async fn read_pods(
        &self,
        tickets: &mut [Ticket],
        is_due: fn(&Option<Pod>) -> bool,
    ) -> Result<(), Error> {
        let mut reads = Vec::new();
        for Ticket { claim, .. } in tickets.iter_mut().filter(|ticket| is_due(&ticket.claim.pod)) {
            reads.push(async {
                claim.pod = claim.read_pod(&self.server).await?;
                Ok(())
            });
        }
        stream::iter(reads).buffer_unordered(READS_AT_ONCE).try_collect().await
    }

    async fn commit(&self, stored: &mut Stored<Sheet>) -> Result<Written, Error> {
        let written = self.ledger.write(stored).await;
        self.metrics.count_ledger_write(match written {
            Ok(Written::Done) => "written",
            Ok(Written::Conflict) => "conflict",
            Err(_) => "error",
        });
        written
    }
}

impl Attempt<'_> {
    fn decide(&mut self, ticket: &mut Ticket) -> Answer {
        if ticket.is_abandoned() {
            return Err(Undecided::late());
        }
        let claim = &mut ticket.claim;
        let Some(pod) = claim.pod.clone() else { return Ok(Verdict::exempt(Exemption::NoSuchPod)) };
        let config = Arc::clone(&claim.config);
        let mut case = Case::new(self.cluster, &config, &pod);
        if !case.is_guarded() {
            return Ok(case.exempt(case.exemption(claim.caller)));
        }
        if case.workload.as_ref() != Some(self.workload) {
            return Err(Undecided("the pod has just changed its owner".to_owned()));
        }
        match self.owner {
            Owner::Found(owner) => case.owner = Some(owner),
            Owner::Deleted => return Ok(case.exempt(Some(Exemption::Unwanted))),
            Owner::Foreign => {}
        }

        let verdict = match &self.freshness {
            Ok(()) => claim.judge(&case, self.sheet, self.guard, self.now),
            Err(Undecided(why)) => case.undecided(claim.caller, why),
        };
        if !claim.request.dry_run {
            self.record(claim, &case, &verdict)?;
        }
        Ok(verdict)
    }

    /// Even a pod that no rule applies to is listed, since its siblings must not count on it.
    fn record(&mut self, claim: &Claim, case: &Case, verdict: &Verdict) -> Result<(), Undecided> {
        if verdict.is_refused() {
            self.must_write |= claim.note_holds(case, verdict, self.sheet, self.now);
        } else if BudgetBlock::of(self.cluster, case.pod).is_none() {
            self.sheet.clear(&case.pod.meta.uid, self.now)?;
            self.must_write = true;
        }
        Ok(())
    }
}
