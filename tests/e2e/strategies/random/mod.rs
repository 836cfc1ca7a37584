//! Seeded random clusters, with every strategy that moves pods switched on, run until quiet.

mod layout;

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::ops::RangeBounds;

use evictwise_config::Source;
use evictwise_model::{Cluster, Decoder};
use evictwise_planner::plan::{Input, plan_cycles};
use evictwise_planner::policy::{NoPlugins, read};
use evictwise_simulation::{Setup, Simulation};

use self::layout::{Layout, Plant, TARGET_PERCENT, node_name};
use super::*;
use crate::support::guard::Guard;

const MOST_CYCLES: usize = 20;
const NEARLY_EMPTY_PERCENT: u32 = 5;

fn every_strategy() -> PolicyFile {
    policy(TAINTS, json!({}))
        .and(NODE_AFFINITY, json!({"nodeAffinityType": [REQUIRED, PREFERRED]}))
        .and(ANTI_AFFINITY, json!({}))
        .and("RemovePodsViolatingPreferredPodAffinity", json!({}))
        .and(DUPLICATES, json!({}))
        .and(SPREAD, json!({"constraints": ["DoNotSchedule", "ScheduleAnyway"]}))
        .and("LowNodeUtilization", low(35, TARGET_PERCENT))
        .and("HighNodeUtilization", json!({"thresholds": {"cpu": NEARLY_EMPTY_PERCENT}}))
}

#[derive(Debug, Default)]
struct Figures {
    evictions: usize,
    futile: usize,
    most_cycles: usize,
    steered: usize,
    /// Steered replacements that landed on another node.
    missed: usize,
    /// Fixed, and planted.
    violations: BTreeMap<Plant, (usize, usize)>,
}

impl Figures {
    fn count(&mut self, verdicts: Vec<(Plant, bool)>) {
        for (plant, is_fixed) in verdicts {
            let (fixed, planted) = self.violations.entry(plant).or_default();
            (*fixed, *planted) = (*fixed + usize::from(is_fixed), *planted + 1);
        }
    }

    #[track_caller]
    fn check(&self) {
        let (fixed, planted) =
            self.violations.values().fold((0, 0), |sum, each| (sum.0 + each.0, sum.1 + each.1));
        println!("{fixed} of {planted} violations fixed: {self:?}");
        assert!(self.futile * 100 < self.evictions, "1% of the evictions or more were futile");
        assert!(self.missed * 100 <= self.steered, "over 1% of the steered pods missed their node");
        assert!(fixed * 10 >= planted * 9, "under 90% of the violations were fixed");
    }
}

fn node_index(name: &str) -> usize {
    name.trim_start_matches('n').parse().unwrap()
}

/// Waits until every pod is Ready, so a stranded one fails the test. Returns each application's nodes.
fn settled(bed: &Testbed, layout: &Layout) -> Vec<Vec<usize>> {
    wait_for("every pod to be Ready and every budget to allow one to go", || {
        let pods = bed.list("pods");
        let allows = |budget: &Value| budget["status"]["disruptionsAllowed"] == 1;
        let placement = layout.apps.iter().map(|app| {
            let own = pods.iter().filter(|pod| pod.label("app") == app.object.name());
            let nodes: Vec<usize> = own
                .map(|pod| pod.is_ready().then(|| node_index(pod.node())))
                .collect::<Option<_>>()?;
            (nodes.len() == app.nodes.len()).then_some(nodes)
        });
        placement.collect::<Option<_>>().filter(|_| bed.list("pdb").iter().all(allows))
    })
}

/// An eviction is futile unless the pod landed elsewhere, and either its workload is now nearer to
/// what it asks for or its node was too full or too empty.
fn was_futile(layout: &Layout, pod: &Value, before: &[Vec<usize>], after: &[Vec<usize>]) -> bool {
    let (app, home) = (
        layout.apps.iter().position(|app| app.object.name() == pod.label("app")).unwrap(),
        node_index(pod.node()),
    );
    let at_home =
        |placement: &[Vec<usize>]| placement[app].iter().filter(|node| **node == home).count();
    let mut rules = layout.apps[app].plant.into_iter().chain([Plant::Duplicates]);
    let is_nearer =
        rules.any(|rule| layout.badness(rule, &after[app]) < layout.badness(rule, &before[app]));
    // A node can become too full or too empty in the course of a cycle.
    let usual = (Excluded(f64::from(NEARLY_EMPTY_PERCENT)), Included(f64::from(TARGET_PERCENT)));
    let mut with_pod = after.to_vec();
    with_pod[app].push(home);
    let relieves = [before, &with_pod]
        .iter()
        .any(|placement| !usual.contains(&layout.percent(home, placement)));
    at_home(after) >= at_home(before) || !(is_nearer || relieves)
}

/// Counts the steered moves of a cycle, and those whose workload has no new pod on their node.
fn count_steered(bed: &Testbed, earlier: &[Value], verdicts: &[Value], figures: &mut Figures) {
    let mut new = bed.list("pods");
    new.retain(|pod| earlier.iter().all(|old| old.uid() != pod.uid()));
    for verdict in verdicts.iter().filter(|it| it["verdict"] == "allowed" && it["dryRun"] == false)
    {
        let node = verdict["landing"].as_str().and_then(|it| it.strip_suffix(", steered"));
        let old = earlier.iter().find(|pod| pod.uid() == verdict["podUid"]);
        let Some((node, old)) = node.zip(old) else { continue };
        figures.steered += 1;
        match new.iter().position(|pod| pod.node() == node && pod.label("app") == old.label("app"))
        {
            Some(index) => drop(new.swap_remove(index)),
            None => figures.missed += 1,
        }
    }
}

fn run_until_quiet(seed: u64, steers: bool, figures: &mut Figures) {
    let nodes = std::env::var("NODES").ok().map(|count| count.parse().unwrap());
    let (layout, bed) = (Layout::new(seed, nodes), Testbed::lease());
    bed.apply_all(layout.objects.clone());
    for app in &layout.apps {
        let nodes: Vec<String> = app.nodes.iter().copied().map(node_name).collect();
        bed.apply_on(app.object.clone(), &Vec::from_iter(nodes.iter().map(String::as_str)));
    }
    let mut placement = settled(&bed, &layout);
    assert!(
        layout.verdicts(&placement).iter().all(|(_, is_fixed)| !is_fixed),
        "seed {seed} lacks a violation"
    );
    let ready: Vec<Gauge> = layout.apps.iter().map(|app| bed.watch_ready(&app.object)).collect();

    // Without surge, so that a cycle's moves are over when its evictions are.
    let guard = steers.then(|| Guard::with().arg("--no-surge").start_steering(&bed));
    let flags = if steers { "--steer --guard-namespace=evictwise" } else { "" };
    let verdicts = || guard.iter().flat_map(Guard::audit).collect::<Vec<_>>();

    for cycle in 1.. {
        let (earlier, seen) = (bed.list("pods"), verdicts().len());
        let (evicted, log) = evicted_by(&bed, || deschedule(&bed, every_strategy(), flags));
        let before = std::mem::replace(&mut placement, settled(&bed, &layout));
        count_steered(&bed, &earlier, &verdicts()[seen..], figures);
        for pod in evicted.iter().filter(|pod| was_futile(&layout, pod, &before, &placement)) {
            println!("seed {seed}: evicting {} was futile\n{log}", pod.name());
            figures.futile += 1;
        }
        figures.evictions += evicted.len();
        figures.most_cycles = figures.most_cycles.max(cycle);
        // A cycle can be quiet only because a controller has not caught up with the last one.
        if evicted.is_empty() && !log.contains("(Changing)") {
            for (plant, _) in layout.verdicts(&placement).iter().filter(|(_, is_fixed)| !is_fixed) {
                println!("seed {seed}: {plant:?} is left\n{log}");
            }
            break;
        }
        assert!(cycle < MOST_CYCLES, "seed {seed} never goes quiet:\n{log}");
    }
    assert!(ready.iter().all(|gauge| gauge.lowest() > 0), "a workload of seed {seed} reached zero");
    figures.count(layout.verdicts(&placement));
}

fn run_seeds(seeds: std::ops::Range<u64>, steers: bool) {
    let mut figures = Figures::default();
    for seed in seeds {
        run_until_quiet(seed, steers, &mut figures);
        println!("after seed {seed}: {} evictions, {} futile", figures.evictions, figures.futile);
    }
    figures.check();
    assert_eq!(figures.steered > 0, steers);
}

#[test]
fn with_steering_a_random_cluster_goes_quiet_with_its_violations_fixed() {
    run_seeds(0..1, true);
}

#[test]
fn three_random_clusters_go_quiet_with_their_violations_fixed() {
    run_seeds(0..3, false);
}

#[test]
#[ignore = "takes minutes; RANDOM_CLUSTERS sets how many, NODES their size, and STEER turns steering on"]
fn many_random_clusters_go_quiet_with_their_violations_fixed() {
    let count = std::env::var("RANDOM_CLUSTERS").map_or(50, |count| count.parse().unwrap());
    run_seeds(0..count, std::env::var_os("STEER").is_some());
}

#[test]
fn in_simulation_random_clusters_go_quiet_the_same_way_in_whatever_order_they_were_loaded() {
    let policy = read(&Source::from_text("policy", every_strategy().to_string()), &NoPlugins)
        .unwrap()
        .policy;
    let (input, setup) = (Input::new(&policy), Setup::new("2025-06-01T00:00:00Z".parse().unwrap()));
    let mut figures = Figures::default();
    for seed in 0..50 {
        let layout = Layout::new(seed, None);
        let running = layout.apps.iter().flat_map(|app| {
            let nodes: Vec<String> = app.nodes.iter().copied().map(node_name).collect();
            Object::from(app.object.clone())
                .running_on(&Vec::from_iter(nodes.iter().map(String::as_str)))
        });
        let fixtures =
            layout.objects.iter().filter(|object| object["kind"] != "PodDisruptionBudget").cloned();
        let mut decoder = Decoder::default();
        let decode = |object: Value| {
            decoder
                .decode(object["kind"].as_str().unwrap().parse().unwrap(), &object.to_string())
                .unwrap()
        };
        let mut objects: Vec<_> = fixtures.chain(running).map(decode).collect();
        let mut cluster = Cluster::from_iter(objects.clone());
        let mut simulation = Simulation::new(cluster.what_if(), &setup);
        let plans = plan_cycles(&mut simulation, &input, MOST_CYCLES);
        assert!(plans.len() < MOST_CYCLES, "seed {seed} never goes quiet");

        fastrand::Rng::with_seed(seed).shuffle(&mut objects);
        assert!(
            plans
                == plan_cycles(
                    &mut Simulation::new(Cluster::from_iter(objects).what_if(), &setup),
                    &input,
                    MOST_CYCLES
                ),
            "seed {seed} depends on the order"
        );

        let nodes_of = |name: &str| {
            let pods = simulation
                .cluster()
                .pods()
                .filter(|pod| pod.meta.labels.get("app").is_some_and(|app| app == name));
            pods.map(|pod| node_index(pod.node_name.as_ref().unwrap())).collect()
        };
        figures.evictions += plans.iter().map(|plan| plan.moves().count()).sum::<usize>();
        figures.most_cycles = figures.most_cycles.max(plans.len());
        figures.count(
            layout.verdicts(&Vec::from_iter(
                layout.apps.iter().map(|app| nodes_of(app.object.name())),
            )),
        );
    }
    figures.check();
}
