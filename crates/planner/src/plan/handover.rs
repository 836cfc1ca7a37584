//! What a live cycle leaves to the next one of the same process.
//!
//! Moves start slowly, so a regular cycle seldom makes all of its moves. *Follow-ups* make the rest.
//! They share its limits, and make only the single moves that it left waiting.

use evictwise_model::Uid;
use foldhash::{HashMap, HashSet};

use super::Origin;
use crate::group::{limits::Evictions, pace::SingleMoves};

/// The strategies that have work left, each with the pods whose single move has lacked a slot.
pub(crate) type Unfinished = HashMap<Origin, HashSet<Uid>>;

/// The default is for a process's first cycle.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Handover {
    pub(crate) evictions: Evictions,
    pub(crate) evictions_by_strategy: HashMap<Origin, Evictions>,
    /// None for a regular cycle.
    pub(crate) unfinished: Option<Unfinished>,
    pub(crate) single_moves: SingleMoves,
}

impl Handover {
    /// For a regular cycle, which has limits of its own and looks at every pod.
    #[must_use]
    pub fn for_regular_cycle(self) -> Self {
        Self { single_moves: self.single_moves, ..Self::default() }
    }

    pub(crate) fn is_turn_of(&self, origin: &Origin) -> bool {
        self.unfinished.as_ref().is_none_or(|strategies| strategies.contains_key(origin))
    }

    /// None in a regular cycle, and for a strategy that has only groups left.
    pub(crate) fn waiting_pods(&self, origin: &Origin) -> Option<&HashSet<Uid>> {
        self.unfinished.as_ref()?.get(origin).filter(|pods| !pods.is_empty())
    }

    pub(crate) fn allows_single_move(&self, origin: &Origin, pod: &Uid) -> bool {
        self.unfinished.is_none() || self.waiting_pods(origin).is_some_and(|it| it.contains(pod))
    }
}
