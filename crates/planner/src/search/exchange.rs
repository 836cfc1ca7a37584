//! Lowering the cost of a layout: close a node, or close one or two and open cheaper ones.
//!
//! The cover says which exchanges could work, which costs far less than fitting the pods.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    cost::allowed_for_making_way,
    cover::{Choice, TOLERANCE},
    insert::Effort,
    layout::NodeIndex,
    selection::Selection,
};

/// The search ends within this share of the bound.
const GOOD_ENOUGH: f64 = 0.004;
/// If the cost exceeds the bound by this share or more, the search may use its whole budget.
const WORTH_ALL_WORK: f64 = 0.04;
/// The search also ends once it has taken this many times the work that led to its latest gain, and
/// a little more. A cluster that is packed already would otherwise use the budget up in every cycle.
const WORK_BEYOND_GAIN: i64 = 3;
const LEAST_WORK: i64 = 20_000_000;
const LEAST_WORK_FOR_EACH_POD: i64 = 20_000;
/// How many kinds of nodes are considered alone, and how many in pairs.
const SINGLE_KINDS: usize = 32;
const PAIRED_KINDS: usize = 8;
/// The patience of the first round. Each later round has `GROWTH` times that of the one before.
const FIRST_PATIENCE: usize = 8;
const GROWTH: usize = 4;
const PATIENCE_FOR_DEAREST: usize = 512;
/// After so many failures in a row, only exchanges that give up less room are tried.
const FAILURES_IN_A_ROW: usize = 2;
/// A round ends after this many failed exchanges that open a node.
const FAILURES_WITH_OPENING: usize = 12;
const FAILURES_WITHOUT_OPENING: usize = 3;

pub(super) struct Exchanges {
    /// Nodes of one kind have the same cost and supplies.
    kinds: Vec<usize>,
    /// How often each node was part of an exchange that failed.
    failures: Vec<u32>,
    /// The work that was left at first.
    budget: i64,
    /// The work that had been spent at the latest exchange that was made.
    spent_at_gain: i64,
}

/// No more than two nodes, and their sums.
#[derive(Clone, Default)]
struct Bundle {
    nodes: SmallVec<[NodeIndex; 2]>,
    cost: f64,
    size: f32,
    supplies: Vec<f64>,
}

impl Exchanges {
    pub fn new(selection: &Selection) -> Self {
        let mut numbers = HashMap::default();
        let kinds = selection.goal.costs.iter().enumerate().map(|(node, cost)| {
            let amounts = selection.cover.supplies(node).iter().chain([cost]);
            let next = numbers.len();
            *numbers.entry(Vec::from_iter(amounts.map(|it| it.to_bits()))).or_insert(next)
        });
        Exchanges {
            kinds: kinds.collect(),
            failures: vec![0; selection.goal.costs.len()],
            budget: selection.layout.work.max(1),
            spent_at_gain: 0,
        }
    }

    pub fn improve(&mut self, selection: &mut Selection, bound: f64) {
        self.close_dearest(selection, bound);
        self.close_each(selection);
        let nodes = selection.layout.open.len();
        let mut patience = FIRST_PATIENCE;
        // Closing a node outright gains most, and so gets the longest search.
        let with_opening = 2 * nodes + FIRST_PATIENCE * GROWTH;
        while patience <= with_opening.max(8 * nodes * nodes) {
            self.run_round(selection, patience, patience <= with_opening, bound);
            patience *= GROWTH;
        }
    }

    /// A node that is a large part of the cost gets a long search before cheaper ones are closed.
    /// They would take the room that its pods need, and no exchange of a few nodes undoes that.
    fn close_dearest(&mut self, selection: &mut Selection, bound: f64) {
        let mut patience = FIRST_PATIENCE;
        while patience <= PATIENCE_FOR_DEAREST
            && self.is_worth_more(selection, bound)
            && let Some((closing, _)) = self.most_gainful(selection, f32::INFINITY, false)
            && closing.cost >= WORTH_ALL_WORK * selection.cost()
        {
            if !self.attempt(selection, &closing.nodes, &[], patience) {
                patience *= GROWTH;
            }
        }
    }

    /// Tries once to close each node that the others could do without. Returns whether any closed.
    pub fn close_each(&mut self, selection: &mut Selection) -> bool {
        let before = selection.layout.open.len();
        let mut surplus = selection.cover.surplus(selection.layout.open.iter().copied());
        for node in self.in_order(selection, true) {
            if selection.cover.can_spare(&surplus, node)
                && self.attempt(selection, &[node], &[], FIRST_PATIENCE)
            {
                selection.cover.take(&mut surplus, node);
            }
        }
        selection.layout.open.len() < before
    }

    fn run_round(
        &mut self,
        selection: &mut Selection,
        patience: usize,
        may_open: bool,
        bound: f64,
    ) {
        let mut most_lost = f32::INFINITY;
        let mut failures = 0;
        while self.is_worth_more(selection, bound) {
            let Some((closing, opening)) = self.most_gainful(selection, most_lost, may_open) else {
                return;
            };
            if self.attempt(selection, &closing.nodes, &opening.nodes, patience) {
                failures = 0;
                continue;
            }
            failures += 1;
            let lost = closing.size - opening.size;
            if failures % FAILURES_IN_A_ROW == 0 {
                most_lost = lost - lost.abs() / 4.0;
            }
            if failures == if may_open { FAILURES_WITH_OPENING } else { FAILURES_WITHOUT_OPENING } {
                return;
            }
        }
    }

    /// The further the cost is from the bound, the more of the budget is spent.
    fn is_worth_more(&self, selection: &Selection, bound: f64) -> bool {
        let gap = selection.cost() / bound.max(TOLERANCE) - 1.0;
        let spent = self.budget - selection.layout.work;
        let least = LEAST_WORK + LEAST_WORK_FOR_EACH_POD * selection.layout.pods.len() as i64;
        gap > GOOD_ENOUGH
            && (spent as f64 / self.budget as f64) < (gap / WORTH_ALL_WORK).powi(2).min(1.0)
            && spent < least + WORK_BEYOND_GAIN * self.spent_at_gain
    }

    /// The nodes to close and to open, which give up less room than `most_lost`.
    fn most_gainful(
        &self,
        selection: &mut Selection,
        most_lost: f32,
        may_open: bool,
    ) -> Option<(Bundle, Bundle)> {
        let surplus = selection.cover.surplus(selection.layout.open.iter().copied());
        let mut closings = self.bundles(selection, true);
        let mut openings = if may_open { self.bundles(selection, false) } else { Vec::new() };
        openings.push(Bundle { supplies: vec![0.0; surplus.len()], ..Bundle::default() });
        closings.retain(|closing| may_open || closing.nodes.len() == 1);
        selection.layout.work -= (closings.len() * openings.len() + 30 * self.kinds.len()) as i64;

        let mut best = None;
        let mut most_gained = TOLERANCE;
        for closing in &closings {
            for opening in &openings {
                let gain = closing.cost - opening.cost;
                let is_plain_pair = closing.nodes.len() == 2 && opening.nodes.is_empty();
                if gain <= most_gained || closing.size - opening.size >= most_lost || is_plain_pair
                {
                    continue;
                }
                let mut rows = closing.supplies.iter().zip(&opening.supplies).zip(&surplus);
                if rows.all(|((lost, won), surplus)| lost - won < surplus.max(0.0) + TOLERANCE) {
                    best = Some((closing, opening));
                    most_gained = gain;
                }
            }
        }
        best.map(|(closing, opening)| (closing.clone(), opening.clone()))
    }

    /// The optional nodes that are open, or those that are closed, the likeliest to change first.
    fn in_order(&self, selection: &Selection, are_open: bool) -> Vec<NodeIndex> {
        let mut nodes = Vec::from_iter(selection.layout.pool().filter(|node| {
            selection.choices[*node] == Choice::Optional
                && selection.layout.is_open(*node) == are_open
        }));
        let layout = &selection.layout;
        nodes.sort_by_cached_key(|node| {
            // Of nearly equal nodes, the emptier one is easier to close.
            let room = layout.size_of(&layout.nodes[*node].room).max(f32::MIN_POSITIVE);
            let free_share = layout.size_of(layout.occupancy.free(*node)) / room;
            let dearness = selection.dearness[*node] * f64::from(1.0 + free_share / 10.0);
            let rank = dearness.abs().to_bits();
            (self.failures[*node], if are_open { !rank } else { rank })
        });
        nodes
    }

    fn bundles(&self, selection: &Selection, are_open: bool) -> Vec<Bundle> {
        let mut by_kind: Vec<SmallVec<[NodeIndex; 2]>> = Vec::new();
        for node in self.in_order(selection, are_open) {
            let kinds = by_kind.len();
            match by_kind.iter_mut().find(|nodes| self.kinds[nodes[0]] == self.kinds[node]) {
                Some(nodes) if nodes.len() < 2 => nodes.push(node),
                None if kinds < SINGLE_KINDS => by_kind.push(SmallVec::from_slice(&[node])),
                _ => {}
            }
        }
        let mut bundles =
            Vec::from_iter(by_kind.iter().map(|nodes| Bundle::of(selection, &nodes[..1])));
        by_kind.truncate(PAIRED_KINDS);
        for (at, nodes) in by_kind.iter().enumerate() {
            let partners = nodes.get(1).into_iter().chain(by_kind[..at].iter().map(|it| &it[0]));
            bundles.extend(partners.map(|partner| Bundle::of(selection, &[nodes[0], *partner])));
        }
        bundles
    }

    /// Makes the exchange, or leaves the layout as it was.
    fn attempt(
        &mut self,
        selection: &mut Selection,
        closing: &[NodeIndex],
        opening: &[NodeIndex],
        patience: usize,
    ) -> bool {
        let cost_of =
            |nodes: &[NodeIndex]| nodes.iter().map(|it| selection.goal.costs[*it]).sum::<f64>();
        let gain = cost_of(closing) - cost_of(opening);
        let layout = &mut *selection.layout;
        let disruption_before = layout.disruption;
        let mut homeless = Vec::new();
        let mut allowed = 0.0;
        for node in closing {
            homeless.extend(layout.close(*node));
            allowed += allowed_for_making_way(layout.nodes[*node].residents.len());
        }
        for node in opening {
            layout.reopen(*node);
        }
        homeless.retain(|pod| layout.at(*pod).is_none());
        let effort = Effort { patience, most_disruption: layout.disruption + allowed };
        let mut is_made = layout.place(homeless, effort);
        if is_made {
            layout.send_home(layout.changed_since(0));
            let more_disruption = f64::from(layout.disruption - disruption_before);
            is_made = opening.is_empty() || gain > selection.cost_of_disruption * more_disruption;
        }
        if is_made {
            layout.journal.clear();
            self.spent_at_gain = self.budget - layout.work;
        } else {
            layout.roll_back(0);
            for node in closing.iter().chain(opening) {
                self.failures[*node] += 1;
            }
        }
        is_made
    }
}

impl Bundle {
    fn of(selection: &Selection, nodes: &[NodeIndex]) -> Self {
        let layout = &selection.layout;
        let surplus = selection.cover.surplus(nodes.iter().copied());
        Bundle {
            nodes: SmallVec::from_slice(nodes),
            cost: nodes.iter().map(|node| selection.goal.costs[*node]).sum(),
            size: nodes.iter().map(|node| layout.size_of(&layout.nodes[*node].room)).sum(),
            supplies: surplus.iter().map(|surplus| surplus + 1.0).collect(),
        }
    }
}
