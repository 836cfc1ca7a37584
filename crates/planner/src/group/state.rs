//! What a cycle keeps besides the simulation.

use std::borrow::Cow;

use evictwise_model::{Cluster, NodeId, PodId, PodRef, Timestamp, Uid, Workload};
use evictwise_simulation::Setup;
use foldhash::{HashMap, HashSet};

use super::{
    approval::Approval,
    limits::Evictions,
    pace::{self, SingleMoves},
    recent_moves::RecentMoves,
    stored::StoredGroups,
};
use crate::plan::{Handover, Input, Move, Origin, Unfinished};
use crate::strategy::{Scene, SelectedNodes};
use crate::usage::Usage;

pub(crate) struct CycleState<'a> {
    now: Timestamp,
    selected_nodes: SelectedNodes,
    /// Rises with every change of the simulation.
    pub revision: usize,
    /// Measured load follows the pods that move.
    pub usage: Cow<'a, Usage>,
    pub groups: StoredGroups,
    /// How many more moves may start.
    free_slots: usize,
    /// A move has not been made for lack of a slot.
    pub lacks_slots: bool,
    unfinished: Unfinished,
    single_moves: SingleMoves,
    pub evictions: Evictions,
    pub evictions_by_strategy: HashMap<Origin, Evictions>,
    /// The nodes that pods leave in this cycle. The simulation has their room at once, and the cluster does not.
    pub sources: HashSet<NodeId>,
    steered_moves: usize,
    /// By this cycle.
    pub moved_workloads: HashSet<Workload>,
    /// This cycle's moves, and the earlier ones that are not done.
    moves_in_flight: HashMap<Workload, u32>,
    pub recent_moves: RecentMoves,
    /// This cycle's replacements, and pods whose eviction is under way.
    pub ignored_pods: HashSet<PodId>,
}

impl<'a> CycleState<'a> {
    pub fn new(cluster: &Cluster, setup: &Setup, input: &Input, usage: Cow<'a, Usage>) -> Self {
        let groups = StoredGroups::read(cluster, setup.now, input.interval);
        let mut single_moves = input.handover.single_moves.clone();
        single_moves.find_progress(cluster, setup.now);
        let mut moves_in_flight: HashMap<Workload, u32> = HashMap::default();
        let in_groups = groups.moves_in_flight(setup.now).map(|each| &each.workload);
        for workload in in_groups.chain(single_moves.workloads_in_flight()) {
            *moves_in_flight.entry(workload.clone()).or_default() += 1;
        }
        let free_slots = match input.starts_slowly {
            true => pace::free_slots(&groups, &single_moves, cluster, setup),
            false => usize::MAX,
        };
        Self {
            now: setup.now,
            selected_nodes: SelectedNodes::new(cluster, input.policy.node_selector.as_ref()),
            revision: 0,
            usage,
            groups,
            free_slots,
            lacks_slots: false,
            unfinished: Unfinished::default(),
            single_moves,
            evictions: input.handover.evictions.clone(),
            evictions_by_strategy: input.handover.evictions_by_strategy.clone(),
            sources: HashSet::default(),
            steered_moves: 0,
            moved_workloads: HashSet::default(),
            moves_in_flight,
            recent_moves: RecentMoves::default(),
            ignored_pods: HashSet::default(),
        }
    }

    /// Charges the move to the limits.
    pub fn count_move(&mut self, pod: PodRef, planned: &Move) {
        self.evictions.record(pod);
        self.evictions_by_strategy.entry(planned.origin.clone()).or_default().record(pod);
        self.sources.extend(pod.node);
        self.steered_moves += usize::from(planned.steered_to().is_some());
        if let Some(workload) = &planned.workload {
            self.moved_workloads.insert(workload.clone());
            *self.moves_in_flight.entry(workload.clone()).or_default() += 1;
        }
    }

    /// For a move that is due. If there is no slot, a follow-up will come for it.
    pub fn has_slot(&mut self) -> bool {
        self.lacks_slots |= self.free_slots == 0;
        self.free_slots > 0
    }

    /// `cluster` does not show the move yet.
    pub fn take_slot(&mut self, cluster: &Cluster, approval: &Approval) {
        self.free_slots = self.free_slots.saturating_sub(1);
        if approval.planned.group.is_none() {
            self.single_moves.add(cluster, approval, self.now);
        }
    }

    /// Gives the strategy a turn in the follow-up, for its groups or for these pods' single moves.
    pub fn leave_to_follow_up(&mut self, origin: &Origin, pods: impl IntoIterator<Item = Uid>) {
        self.unfinished.entry(origin.clone()).or_default().extend(pods);
    }

    pub fn hand_over(&mut self) -> Handover {
        if !self.lacks_slots {
            self.single_moves.end_slow_start();
        }
        Handover {
            evictions: std::mem::take(&mut self.evictions),
            evictions_by_strategy: std::mem::take(&mut self.evictions_by_strategy),
            unfinished: Some(std::mem::take(&mut self.unfinished)),
            single_moves: std::mem::take(&mut self.single_moves),
        }
    }

    /// How many of the workload's missing pods are missing because of the descheduler's moves.
    pub fn moves_in_flight(&self, workload: &Workload) -> u32 {
        self.moves_in_flight.get(workload).copied().unwrap_or(0)
    }

    pub fn may_steer_more(&self, input: &Input) -> bool {
        self.steered_moves < input.max_steered
    }

    /// `cluster` is the simulation's.
    pub fn scene<'s>(&'s self, cluster: &'s Cluster) -> Scene<'s> {
        Scene { revision: Some(self.revision), ..self.uncached_scene(cluster) }
    }

    /// For a cluster that may differ from the simulation's.
    pub fn uncached_scene<'s>(&'s self, cluster: &'s Cluster) -> Scene<'s> {
        let usage = &*self.usage;
        let selected_nodes = &self.selected_nodes;
        Scene { cluster, now: self.now, usage, selected_nodes, being_filled: None, revision: None }
    }
}
