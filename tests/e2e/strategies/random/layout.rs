//! A seeded cluster with violations planted in it, and their measures. Nothing here uses the model.

use std::collections::BTreeMap;

use evictwise_testbed::*;
use fastrand::Rng;

const ZONES: usize = 3;
/// Node 0 is overloaded and node 1 tainted. The last zone has neither, and holds the anchor.
const HOT: usize = 0;
const TAINTED: usize = 1;
const ANCHOR: usize = 2;
pub const TARGET_PERCENT: u32 = 70;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Plant {
    Taint,
    RequiredNode,
    PreferredNode,
    AntiAffinity,
    PreferredApart,
    PreferredTogether,
    Duplicates,
    HardSpread,
    SoftSpread,
    Overload,
}

pub struct App {
    pub object: Value,
    pub nodes: Vec<usize>,
    pub millicores: u32,
    /// A violation that can be fixed.
    pub plant: Option<Plant>,
}

pub struct Layout {
    /// Nodes, volumes and budgets.
    pub objects: Vec<Value>,
    pub apps: Vec<App>,
    pub millicores: Vec<u32>,
    /// The nodes labelled `pool=spot`, which some pods prefer and some require.
    spot: Vec<usize>,
    rng: Rng,
}

pub fn node_name(index: usize) -> String {
    format!("n{index}")
}

impl Layout {
    /// It has 6 to 10 nodes unless a number is given.
    pub fn new(seed: u64, nodes: Option<usize>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let count = nodes.unwrap_or(rng.usize(6..=10));
        let millicores = Vec::from_iter(
            (0..count).map(|index| if index == HOT || rng.bool() { 4000 } else { 8000 }),
        );
        let mut layout =
            Self { objects: Vec::new(), apps: Vec::new(), millicores, spot: Vec::new(), rng };
        let spot_count = layout.rng.usize(2..=3);
        layout.spot = layout.distinct(spot_count, |node| node > TAINTED);
        for index in 0..count {
            let mut node = node(&node_name(index))
                .zone(&format!("z{}", index % ZONES))
                .allocatable("cpu", &format!("{}m", layout.millicores[index]))
                .label("pool", if layout.spot.contains(&index) { "spot" } else { "plain" });
            if index == TAINTED {
                node = node.taint("broken:NoSchedule");
            }
            layout.objects.push(node.json());
        }

        layout.add(deployment("anchor", 1), vec![ANCHOR], None);
        for index in 0..layout.rng.usize(6..=9) {
            layout.plant(&format!("planted-{index}"));
        }
        for index in 0..3 {
            layout.add_decoy(&format!("decoy-{index}"));
        }
        while layout.percent(HOT, &layout.placement()) <= f64::from(TARGET_PERCENT + 10) {
            let nodes = [vec![HOT], layout.distinct(1, |node| node > TAINTED)].concat();
            let millicores = layout.rng.u32(4..=8) * 100;
            layout.add_sized(
                deployment(&format!("load-{}", layout.apps.len()), 2),
                nodes,
                millicores,
                None,
            );
        }
        layout
    }

    /// The nodes of each application's pods.
    pub fn placement(&self) -> Vec<Vec<usize>> {
        self.apps.iter().map(|app| app.nodes.clone()).collect()
    }

    /// The share of the node's CPU that is requested.
    pub fn percent(&self, node: usize, placement: &[Vec<usize>]) -> f64 {
        let on_node =
            |nodes: &Vec<usize>| nodes.iter().filter(|each| **each == node).count() as u32;
        let requested: u32 = self
            .apps
            .iter()
            .zip(placement)
            .map(|(app, nodes)| app.millicores * on_node(nodes))
            .sum();
        f64::from(requested * 100) / f64::from(self.millicores[node])
    }

    /// Each planted violation, and whether it is gone.
    pub fn verdicts(&self, placement: &[Vec<usize>]) -> Vec<(Plant, bool)> {
        let planted =
            self.apps.iter().zip(placement).filter_map(|(app, nodes)| {
                Some((app.plant?, self.badness(app.plant?, nodes) == 0))
            });
        planted
            .chain([(Plant::Overload, self.percent(HOT, placement) <= f64::from(TARGET_PERCENT))])
            .collect()
    }

    /// How far pods on these nodes are from meeting a rule.
    pub fn badness(&self, plant: Plant, nodes: &[usize]) -> usize {
        let count = |test: &dyn Fn(usize) -> bool| nodes.iter().filter(|node| test(**node)).count();
        match plant {
            Plant::Taint => count(&|node| node == TAINTED),
            Plant::RequiredNode | Plant::PreferredNode => count(&|node| !self.spot.contains(&node)),
            Plant::PreferredTogether => count(&|node| node % ZONES != ANCHOR),
            Plant::AntiAffinity | Plant::PreferredApart | Plant::Duplicates => {
                pairs(nodes.iter().copied())
            }
            Plant::HardSpread | Plant::SoftSpread => {
                pairs(nodes.iter().map(|node| node % ZONES))
                    - pairs((0..nodes.len()).map(|pod| pod % ZONES))
            }
            Plant::Overload => 0,
        }
    }

    fn plant(&mut self, name: &str) {
        use Plant::*;
        let plants = [
            Taint,
            RequiredNode,
            PreferredNode,
            AntiAffinity,
            PreferredApart,
            PreferredTogether,
            Duplicates,
            HardSpread,
            SoftSpread,
        ];
        let plant = plants[self.rng.usize(..plants.len())];
        let workload =
            if self.rng.u8(..4) == 0 { statefulset(name, 1) } else { deployment(name, 1) };
        let (size, weight, spot) =
            (self.rng.usize(2..=4), self.rng.u32(20..=100), self.spot.clone());
        let crowded = self.distinct(1, |node| node != TAINTED).repeat(size);
        let (workload, nodes) = match plant {
            Taint => (
                workload,
                [vec![TAINTED], self.distinct(size - 1, |node| node != TAINTED)].concat(),
            ),
            RequiredNode | PreferredNode => {
                let nodes = self.distinct(2, |node| node != TAINTED && !spot.contains(&node));
                match plant {
                    RequiredNode => (workload.requires_node("pool", &["spot"]), nodes),
                    _ => (workload.prefers_node("pool", &["spot"], weight), nodes),
                }
            }
            AntiAffinity => (workload.anti_affinity(name, HOSTNAME), crowded),
            PreferredApart => (workload.preferred_anti_affinity(name, HOSTNAME, weight), crowded),
            PreferredTogether => (
                workload.preferred_affinity("anchor", ZONE, weight),
                self.distinct(2, |node| node != TAINTED && node % ZONES != ANCHOR),
            ),
            HardSpread => (workload.spread(ZONE, 1), crowded),
            SoftSpread => (workload.soft_spread(ZONE, 1), crowded),
            Duplicates | Overload => (workload, crowded),
        };
        if self.rng.u8(..5) == 0 {
            self.objects.push(budget(name).max_unavailable(1).json());
        }
        self.add(workload, nodes, Some(plant));
    }

    /// A workload that looks misplaced, and that no eviction can help.
    fn add_decoy(&mut self, name: &str) {
        let (workload, home) = (deployment(name, 1), self.rng.usize(..=ANCHOR));
        let host = node_name(home);
        let (workload, nodes) = match self.rng.u8(..5) {
            0 => (workload.node_selector(HOSTNAME, &host), vec![home; 2]),
            1 => {
                self.objects.extend(
                    volume(name)
                        .reachable_from(HOSTNAME, &[&host])
                        .claimed_by(name)
                        .map(Object::json),
                );
                (workload.mounts(name), vec![home; 2])
            }
            2 => (workload.set("/spec/strategy/type", "Recreate"), vec![TAINTED]),
            3 => (workload.prefers_node(HOSTNAME, &[&node_name(ANCHOR)], 100), vec![ANCHOR; 2]),
            _ => (
                workload.prefers_node(HOSTNAME, &[&node_name(TAINTED)], 100),
                self.distinct(2, |node| node > TAINTED),
            ),
        };
        self.add(workload, nodes, None);
    }

    fn add(&mut self, workload: Object, nodes: Vec<usize>, plant: Option<Plant>) {
        let millicores = self.rng.u32(2..=7) * 50;
        self.add_sized(workload, nodes, millicores, plant);
    }

    fn add_sized(
        &mut self,
        workload: Object,
        nodes: Vec<usize>,
        millicores: u32,
        plant: Option<Plant>,
    ) {
        let memory = format!("{}Mi", self.rng.u32(1..=8) * 128);
        let object = workload
            .replicas(nodes.len() as u32)
            .cpu(&format!("{millicores}m"))
            .memory(&memory)
            .json();
        self.apps.push(App { object, nodes, millicores, plant });
    }

    fn distinct(&mut self, count: usize, test: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut nodes: Vec<usize> = (0..self.millicores.len()).filter(|node| test(*node)).collect();
        self.rng.shuffle(&mut nodes);
        nodes.truncate(count);
        nodes
    }
}

/// How many pairs share a place.
fn pairs(places: impl Iterator<Item = usize>) -> usize {
    let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
    places.for_each(|place| *counts.entry(place).or_default() += 1);
    counts.values().map(|count| count * (count - 1) / 2).sum()
}
