//! Lines requests up by workload, so that a burst shares its writes instead of fighting over them.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use evictwise_model::Workload;
use evictwise_rules::Verdict;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio::time::Instant;

use super::{Claim, Undecided};
use crate::Guard;

/// In an overload, some workloads then get their verdicts in time, rather than all too late.
const WORKLOADS_AT_ONCE: usize = 16;
const LARGEST_BATCH: usize = 64;

pub struct Queues {
    /// A workload is here for as long as a task is working through its queue.
    waiting: Mutex<HashMap<Workload, VecDeque<Ticket>>>,
    turns: Semaphore,
}

pub(super) struct Ticket {
    pub claim: Claim,
    pub deadline: Instant,
    reply: oneshot::Sender<Result<Verdict, Undecided>>,
}

impl Ticket {
    pub fn answer(self, answer: Result<Verdict, Undecided>) {
        self.reply.send(answer).unwrap_or_default();
    }

    /// Its caller has been told `Unavailable`, or has hung up.
    pub fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }
}

impl Default for Queues {
    fn default() -> Self {
        Self { waiting: Mutex::default(), turns: Semaphore::new(WORKLOADS_AT_ONCE) }
    }
}

impl Queues {
    /// Hold it while calling the API server.
    pub(super) async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.acquire().await.ok()
    }

    /// Ends the workload's queue if nobody is waiting in it.
    fn next_batch(&self, workload: &Workload) -> Option<Vec<Ticket>> {
        let mut waiting = self.waiting.lock();
        let queue = waiting.get_mut(workload)?;
        queue.retain(|ticket| !ticket.is_abandoned());
        if queue.is_empty() {
            waiting.remove(workload);
            return None;
        }
        Some(queue.drain(..queue.len().min(LARGEST_BATCH)).collect())
    }
}

impl Guard {
    pub(super) async fn enqueue(
        self: &Arc<Self>,
        workload: Workload,
        claim: Claim,
        deadline: Instant,
    ) -> Result<Verdict, Undecided> {
        let (reply, answer) = oneshot::channel();
        let ticket = Ticket { claim, deadline, reply };
        match self.queues.waiting.lock().entry(workload) {
            Entry::Occupied(mut queue) => queue.get_mut().push_back(ticket),
            Entry::Vacant(free) => {
                tokio::spawn(Arc::clone(self).work_through(free.key().clone()));
                free.insert(VecDeque::from([ticket]));
            }
        }
        answer.await.unwrap_or_else(|_| Err(Undecided::late()))
    }

    async fn work_through(self: Arc<Self>, workload: Workload) {
        loop {
            let _turn = self.queues.turn().await;
            let Some(tickets) = self.queues.next_batch(&workload) else { return };
            self.settle(&workload, tickets).await;
        }
    }
}
