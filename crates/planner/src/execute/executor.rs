//! What the planner needs from whoever carries its moves out.

use evictwise_model::{Cluster, Name, Node, Pod, Timestamp};
use evictwise_placement::Prediction;
use evictwise_rules::Pause;
use evictwise_rules::{marks::MarkChange, nominations::Nomination};

use crate::plan::{Move, Origin};

/// Takes each move as soon as it is decided, since its answer bears on the next.
pub trait Executor {
    /// Waits until the move may be made, and returns what it has read of the live cluster. If that
    /// differs from the model, the rest of the move's group is decided again. None ends the cycle.
    fn prepare(&mut self, _planned: &Move) -> Option<LiveObjects> {
        Some(LiveObjects::default())
    }

    fn evict(&mut self, planned: &Move, context: MoveContext) -> Answer;

    /// Asks in a dry run, and returns the denial of another admission webhook or of a policy.
    fn foreign_denial(&mut self, _cluster: &Cluster, _pod: &Pod) -> Option<String> {
        None
    }

    /// The real time, where it runs on while the simulation's stands still.
    fn now(&self) -> Option<Timestamp> {
        None
    }

    /// One that has begun since the model was taken.
    fn new_pause(&mut self) -> Option<Pause> {
        None
    }

    /// False if it was not written.
    fn change_mark(&mut self, _change: &MarkChange) -> bool {
        true
    }

    /// False if it was not written.
    fn change_nomination(&mut self, _change: &Nomination) -> bool {
        true
    }

    fn strategy_started(&mut self, _origin: &Origin) {}

    fn strategy_finished(&mut self, _origin: &Origin) {}
}

#[derive(Clone, Debug, Default)]
pub struct LiveObjects {
    /// The pod that is to move.
    pub pod: Option<Pod>,
    /// By name. None for a node that has been deleted.
    pub nodes: Vec<(Name, Option<Node>)>,
}

/// What a move was decided on.
#[derive(Clone, Copy)]
pub struct MoveContext<'a> {
    /// With the earlier moves, and without this one.
    pub cluster: &'a Cluster,
    pub pod: &'a Pod,
    /// Made with every check on. None for a pod that is only removed.
    pub prediction: Option<&'a Prediction>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Evicted,
    /// The guard starts the replacement first, whether or not the plan expected that.
    Surging,
    /// The pod migrates by other means. That counts as a move.
    Migrating,
    /// It had gone already. That is no move, but its workload is a pod short all the same.
    Gone,
    /// It may have been evicted. That is no move, but it counts against the limits as one.
    Unclear,
    /// The pod stays, and the next group is looked at.
    Refused(String),
    /// The pod stays since no guard would surge it, with the guard's refusal if there was one.
    NotSurged(Option<String>),
    /// The cycle ends, and the move does not count as made.
    Stop,
}

/// Evicts nothing, and lets the plan go on as if every eviction had succeeded.
pub struct DryRun;

impl Executor for DryRun {
    fn evict(&mut self, planned: &Move, _context: MoveContext) -> Answer {
        if planned.is_surge { Answer::Surging } else { Answer::Evicted }
    }
}
