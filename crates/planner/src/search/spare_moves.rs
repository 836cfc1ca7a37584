//! Lowering the disruption of a layout whose nodes are chosen.
//!
//! A pod that makes way goes home again, if the newcomers that it displaces there find other room.

use super::{
    insert::Effort,
    layout::{Layout, PodIndex},
};

/// Of each pass over the pods. The quick ones come first, since the work may run out.
const PATIENCE: [usize; 3] = [8, 32, 128];
/// A few milliseconds' worth, which lets a small cluster have all passes.
const LEAST_WORK: i64 = 1_000_000;
/// It may also add one part in so many to the work that choosing the nodes has taken.
const PARTS_OF_WORK: i64 = 8;

impl Layout<'_> {
    pub(super) fn spare_moves(&mut self, work_spent: i64) {
        let end = self.work - LEAST_WORK - work_spent / PARTS_OF_WORK;
        for patience in PATIENCE {
            for pod in 0..self.pods.len() {
                if self.work <= end {
                    return;
                }
                self.try_to_stay(pod, patience);
            }
        }
    }

    fn try_to_stay(&mut self, pod: PodIndex, patience: usize) {
        let makes_way = self.at(pod).is_some_and(|node| self.makes_way(pod, node));
        let facts = &self.pods[pod];
        let Some(home) = facts.home.filter(|_| makes_way && !facts.is_held) else { return };
        let newcomer = |layout: &Layout, other: PodIndex| {
            let may_go = !layout.is_at_home(other) && !layout.pods[other].is_held;
            may_go.then(|| layout.weight(other))
        };
        self.put(pod, None);
        let stays = self.displacement_on(pod, home, f32::INFINITY, &newcomer).is_some_and(|it| {
            self.displace(pod, &it);
            self.place(it.pods.to_vec(), Effort { patience, most_disruption: self.disruption })
        });
        if !stays {
            self.roll_back(0);
        }
        self.journal.clear();
    }
}
