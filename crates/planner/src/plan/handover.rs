//! What a live cycle leaves to the next one of the same process.
//!
//! Moves start slowly, so a regular cycle seldom makes all of its moves. *Follow-ups* make the rest.
//! They share its limits, and make only the single moves that it left waiting.

use evictwise_model::Uid;
use foldhash::{HashMap, HashSet};

use super::Origin;
use crate::group::{limits::Evictions, pace::SingleMoves};

/// The default is for a process's first cycle.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Handover {
    pub(crate) evictions: Evictions,
    pub(crate) evictions_by_strategy: HashMap<Origin, Evictions>,
    /// The pods whose single move was not decided, for lack of a slot. None lets every pod be decided.
    pub(crate) waiting: Option<HashSet<Uid>>,
    pub(crate) single_moves: SingleMoves,
}

impl Handover {
    /// For a regular cycle, which has limits of its own and looks at every pod.
    #[must_use]
    pub fn for_regular_cycle(self) -> Self {
        Self { single_moves: self.single_moves, ..Self::default() }
    }
}
