//! What the search of Consolidate and MakeRoom saves, and what no saving buys.

use evictwise_model::{NodeId, Resources};
use evictwise_rules::marks::NodeMark;

use super::{consolidate::sparse, make_room::pending, *};
use crate::search::{Exposure, KeepReason, Resilience};
use crate::usage::Measured;

const GPU: &str = "example.com/gpu";
const PRICED: &str = "priceLabel: price";
const PRESET: &str = "priceLabel: price, targetThresholds: {cpu: 80, memory: 80}";

fn packing(nodes: impl IntoIterator<Item = Object>) -> World {
    world(nodes).strategy(CONSOLIDATE, PRICED).steered()
}

fn priced(name: &str, cpus: &str, price: &str) -> Object {
    node(name).allocatable("cpu", cpus).label("price", price)
}

fn mixed(nodes: usize, seed: u64, args: &str) -> World {
    World { objects: mixed_cluster(nodes, seed), ..packing([]) }.strategy(CONSOLIDATE, args)
}

impl World {
    #[track_caller]
    fn keep_reason(&self, node: &str) -> KeepReason {
        let mut kept = self.ending().last.consolidations.remove(0).kept.into_iter();
        kept.find(|it| it.node == node).unwrap_or_else(|| panic!("{node} is freed")).reason
    }
}

#[test]
fn the_nodes_that_are_cheapest_for_what_is_scarce_stay() {
    let with_gpus = |name, gpus, price| priced(name, "16", price).allocatable(GPU, gpus);
    let nodes = [with_gpus("large", "4", "4"), with_gpus("x", "2", "3"), with_gpus("y", "2", "3")];
    let mut world = packing(nodes);
    for (name, node) in [("p", "large"), ("q", "large"), ("r", "x"), ("s", "y")] {
        world = world.run(app(name).request(GPU, "1"), node);
    }
    assert_eq!(world.ending().open, "large");
}

#[test]
fn of_equal_nodes_those_with_the_least_disruption_go() {
    let zoned = ["a1", "a2", "b1", "b2", "c1", "c2"].map(|name| node(name).zone(&name[..1]));
    let on = "a1 a1 a1 a1 a1 a2 b1 b2 b2 b2 b2 b2 c1 c1 c1 c1 c1 c2";
    let ending = packing(zoned).run(app("web").spread(ZONE, 1), on).ending();
    assert_eq!((ending.open.as_str(), ending.moves), ("a1 b2 c1", 3));

    let dear = |pod: Object| pod.annotation("controller.kubernetes.io/pod-deletion-cost", "5");
    assert_eq!(sparse("a b", "1").ending().open, "b");
    assert_eq!(sparse("a b", "1").edit("Pod", "on-a", dear).ending().open, "a");
}

#[test]
fn no_saving_puts_a_workload_on_one_node_in_one_zone_or_all_on_spot() {
    let spot = |name| node(name).label("karpenter.sh/capacity-type", "spot");
    let three = |nodes: [Object; 3]| packing(nodes).fill("b", "100m").fill("c", "100m");
    let zoned = [node("a").zone("1"), node("b").zone("2"), node("c").zone("2")];
    for (world, exposure) in [
        (packing(nodes("a b")).fill("b", "100m").run(app("web"), "a b"), Exposure::OneNode),
        (three(zoned).run(app("web"), "a b"), Exposure::OneZone),
        (three([node("a"), spot("b"), spot("c")]).run(app("web"), "a b"), Exposure::AllOnSpot),
        (three([node("a"), spot("b"), spot("c")]).run(app("web"), "a"), Exposure::AllOnSpot),
    ] {
        assert_eq!(world.keep_reason("a"), KeepReason::Resilience(exposure));
        let for_a = pending(pod("large").cpu("4").node_selector(HOSTNAME, "a"));
        let mut making_room = world.with(for_a);
        making_room.strategies.clear();
        assert_eq!(making_room.strategy(MAKE_ROOM, "").moves(), NOTHING);
    }
}

#[test]
fn the_scheduler_is_not_left_to_put_both_replicas_on_one_node() {
    let world = world(nodes("a b c")).strategy(CONSOLIDATE, "").packing();
    let world = world.fill("b", "3").fill("c", "100m").run(app("web").spread(ZONE, 9), "a b");
    let zoned = world.edit("Node", "", |node| node.zone("1"));
    assert_eq!(zoned.settle("web"), (0, "a b".to_owned()));
    assert_eq!(zoned.steered().settle("web"), (1, "b c".to_owned()));
}

#[test]
fn a_group_that_is_under_way_does_not_send_a_replica_to_the_node_that_its_sibling_has_gone_to() {
    for steers in [false, true] {
        let world = world(nodes("a b c")).strategy(CONSOLIDATE, "").fill("b", "1").fill("c", "1");
        let world = if steers { world.steered() } else { world };
        let world =
            world.run(app("api"), "a b").run(app("web").prefers_node(HOSTNAME, &["c"], 100), "a b");
        let mut world = world.top_level("maxNoOfPodsToEvictTotal: 1");
        assert_eq!(world.cycle(), "+a api-0>");
        world.replace("api-0", "c", true);
        assert_eq!(world.moves(), ["web-0>c"]);
        world.replace("web-1", "c", true);
        assert!(!world.moves().contains(&"web-0>c".to_owned()));
    }
}

#[test]
fn a_pod_counts_as_what_it_may_well_use() {
    let without_requests = packing(nodes("a b")).fill("b", "3850m");
    let one = without_requests.run(deployment("x", 1), "a");
    assert_eq!(one.ending().open, "b");
    assert_eq!(one.run(deployment("y", 1), "a").ending().open, "a b");

    let full = packing(nodes("a b")).run(app("web").cpu("4"), "a").run(daemonset("agent"), "a b");
    assert_eq!(full.ending().open, "a");

    let mut measured = sparse("a b", "1");
    let used = Resources::from_iter([("memory", 9 << 30)]);
    let pods = ["on-a-0", "on-b-0"].map(|name| (("default".into(), name.into()), used.clone()));
    measured.usage.metrics_server = Some(Measured { pods: pods.into(), ..Measured::default() });
    assert_eq!(measured.ending().open, "a b");
}

#[test]
fn only_a_local_volume_of_the_template_that_nothing_gives_up_keeps_a_node() {
    let volume = |name: &str| json!({"name": name, "emptyDir": {}});
    let two = |app: Object| packing(nodes("a b")).fill("b", "1").run(app, "a");
    let with_cache = || app("web").pod_spec(json!({"volumes": [volume("cache")]}));
    let inject =
        |world: World| world.edit("Pod", "web", |it| it.push("/spec/volumes", volume("envoy")));
    let annotated = |key: &str, value| {
        two(with_cache().pod_annotation(&format!("cluster-autoscaler.kubernetes.io/{key}"), value))
    };
    for (world, open) in [
        (inject(two(app("web"))), "b"),
        (inject(two(with_cache())), "a b"),
        (annotated("safe-to-evict", "true"), "b"),
        (inject(annotated("safe-to-evict-local-volumes", "logs, cache")), "b"),
        (annotated("safe-to-evict-local-volumes", "logs"), "a b"),
    ] {
        assert_eq!(world.ending().open, open);
    }
    let edited = inject(two(replicaset("web", 1))).edit("ReplicaSet", "web", |it| {
        it.merge(json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 2}}))
    });
    assert!(matches!(edited.keep_reason("a"), KeepReason::PodStays(SkipReason::Protected(_))));
    let unobserved = inject(two(statefulset("web", 1)))
        .edit("StatefulSet", "web", |it| it.set("/metadata/generation", 2));
    assert!(matches!(unobserved.keep_reason("a"), KeepReason::PodStays(SkipReason::Protected(_))));

    let other_strategy = inject(tainted().run(app("web"), "a"));
    assert!(matches!(other_strategy.why("web-0"), SkipReason::Protected(_)));
}

#[test]
fn remove_duplicates_binds_it_only_in_its_own_namespaces() {
    let world = packing(nodes("a b c d")).fill("b", "1").fill("c", "1").fill("d", "1");
    let world = world.run(app("web").requires_node(HOSTNAME, &["a", "b", "c"]), "a b c");
    assert_eq!(world.clone().strategy(DUPLICATES, "").keep_reason("a"), KeepReason::Duplicates);
    let elsewhere = world.strategy(DUPLICATES, "namespaces: {include: [other]}");
    assert_eq!(elsewhere.ending().open, "b c d");
}

#[test]
fn neither_an_ignored_resource_nor_a_price_of_0_keeps_a_node() {
    let mut ignoring =
        sparse("a b c", "1").edit("Pod", "on-", |it| it.request("example.com/x", "1"));
    ignoring.scheduler.profiles[0].ignored_resources = vec!["example.com/x".into()];
    let report = ignoring.plan().consolidations.remove(0);
    assert_eq!((report.nodes_after, report.lower_bound, report.cost_bound), (1, 1, 1.0));

    let owned = sparse("a b c", "1").edit("Node", "a", |it| it.label("price", "0"));
    assert_eq!(owned.strategy(CONSOLIDATE, PRICED).ending().open, "a");
}

/// The cheapest placement, by trying every one.
fn optimum(pods: &[u32], free: &mut [u32], nodes: &[(u32, u32)]) -> u32 {
    let Some((pod, others)) = pods.split_first() else {
        let used = nodes.iter().zip(&*free).filter(|((cpus, _), free)| *free < cpus);
        return used.map(|((_, price), _)| price).sum();
    };
    let mut least = u32::MAX;
    for node in 0..nodes.len() {
        if free[node] >= *pod {
            free[node] -= pod;
            least = least.min(optimum(others, free, nodes));
            free[node] += pod;
        }
    }
    least
}

/// Pods that nearly fill one dear node and nine cheap ones, spread over those and six more dear ones.
/// Also returns the fewest pods that have to move: those of the six emptiest dear nodes.
fn tight_beside_dear_nodes(seed: u64) -> (World, usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let cpus = [16, 16, 16, 16, 16, 16, 16, 8, 8, 8, 4, 4, 4, 4, 4, 4];
    let mut pods = Vec::new();
    for size in &cpus[6..] {
        let mut left = size * 1000;
        while left >= 750 {
            let pod = random.choice([750, 1000, 1500, 2000, 3000]).unwrap().min(left);
            left -= pod;
            pods.push(pod);
        }
    }
    pods.sort_by_key(|pod| -pod);
    let price = |size: i32| if size == 16 { 22 } else { size };
    let sized = |(at, size): (usize, &i32)| {
        priced(&format!("n{at}"), &size.to_string(), &price(*size).to_string())
    };
    let mut world = packing(cpus.iter().enumerate().map(sized));
    let (mut used, mut counts) = ([0; 16], [0; 16]);
    for (index, pod) in pods.into_iter().enumerate() {
        let node = (0..16).min_by_key(|at| (used[*at] + pod) / cpus[*at]).unwrap();
        used[node] += pod;
        counts[node] += 1;
        world = world.run(app(&format!("app{index}")).cpu(&format!("{pod}m")), &format!("n{node}"));
    }
    counts[..7].sort_unstable();
    (world, counts[..6].iter().sum())
}

#[test]
fn a_dear_node_goes_before_cheap_ones_take_its_room_and_few_pods_make_way() {
    let mut making_way = 0;
    for seed in 0..20 {
        let (world, fewest_moves) = tight_beside_dear_nodes(seed);
        let ending = world.ending();
        assert_eq!(ending.last.consolidations[0].cost_after, 70.0, "seed {seed}");
        making_way += ending.moves - fewest_moves;
    }
    assert!(making_way <= 8, "{making_way} pods have made way");
}

#[test]
fn no_placement_beats_the_bound_and_the_search_nearly_always_finds_the_best() {
    let mut misses = 0;
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let nodes = Vec::from_iter((0..5).map(|_| (random.u32(4..=12), random.u32(3..=12))));
        let mut world = packing(nodes.iter().enumerate().map(|(at, (cpus, price))| {
            priced(&format!("n{at}"), &cpus.to_string(), &price.to_string())
        }));
        let mut pods = Vec::new();
        for (at, (cpus, _)) in nodes.iter().enumerate().chain(nodes.iter().enumerate().take(1)) {
            pods.push(random.u32(1..=cpus / 2));
            let app = app(&format!("app{}", pods.len())).cpu(&pods[pods.len() - 1].to_string());
            world = world.run(app, &format!("n{at}"));
        }
        let best =
            f64::from(optimum(&pods, &mut Vec::from_iter(nodes.iter().map(|it| it.0)), &nodes));
        let free = world.plan().consolidations.remove(0);
        assert!(free.cost_bound_as_protected <= best && best <= free.cost_after, "seed {seed}");
        misses += usize::from(free.cost_after > best);

        let pinned = world.fill("n0", "0").fill("n1", "0").plan().consolidations.remove(0);
        assert_eq!(pinned.cost_bound, free.cost_bound, "seed {seed}");
        assert!(pinned.cost_bound_as_protected >= f64::from(nodes[0].1 + nodes[1].1));
        assert!(pinned.cost_bound_as_protected <= pinned.cost_after, "seed {seed}");
    }
    assert!(misses <= 3, "{misses} plans cost more than the best");
}

#[test]
fn a_mixed_cluster_ends_as_its_first_cycle_says_with_no_pod_moved_twice_and_none_exposed() {
    for seed in 0..3 {
        mixed(24, seed, PRESET).evictor("minPodAge: 10m").with_input(|simulation, input| {
            let before = Resilience::of(simulation.cluster());
            let plans = plan_cycles(simulation, &input, 100);
            let reports = Vec::from_iter(plans.iter().map(|plan| &plan.consolidations[0]));
            assert!(reports.iter().all(|it| it.saving == reports[0].saving), "seed {seed}");
            assert!(reports[0].cost_after < 0.75 * reports[0].cost_before, "{}", reports[0]);

            let open = simulation.cluster().nodes().filter(|node| NodeMark::of(node).is_none());
            assert_eq!(open.count(), reports[0].nodes_after);
            assert!(plans.iter().flat_map(Plan::moves).all(|it| !it.pod.name.ends_with('+')));
            let after = Resilience::of(simulation.cluster());
            assert!(after.on_one_node.is_subset(&before.on_one_node));
            assert!(after.in_one_zone.is_subset(&before.in_one_zone));
            assert!(after.all_on_spot.is_subset(&before.all_on_spot));
        });
    }
}

#[test]
fn under_a_limit_the_nodes_that_save_most_for_each_move_go_first() {
    let nodes = [
        priced("a", "4", "5"),
        priced("b", "4", "3"),
        priced("c", "4", "3"),
        priced("d", "4", "1"),
    ];
    let mut world = packing(nodes).top_level("maxNoOfPodsToEvictPerHour: 2");
    for (name, node) in [("p", "a"), ("q", "a"), ("r", "b"), ("s", "c"), ("t", "d")] {
        world = world.run(app(name), node);
    }
    assert_eq!(world.ending().open, "a d");
}

/// For each loss, how many pods find no node once the freed nodes have been deleted.
fn stranded(simulation: &mut Simulation, key: &str) -> Vec<(Name, usize)> {
    let mut losses = std::collections::BTreeMap::<Name, Vec<NodeId>>::new();
    let mut freed = Vec::new();
    for node in simulation.cluster().nodes() {
        let loss = losses.entry(node.meta.labels.get(key).unwrap().clone()).or_default();
        if NodeMark::of(&node).is_some() { &mut freed } else { loss }.push(node.id);
    }
    let stranded = losses.into_iter().map(|(name, nodes)| {
        let checkpoint = simulation.checkpoint();
        for id in simulation.remove_nodes_only(&[&nodes[..], &freed].concat()) {
            match simulation.review_deletion(simulation.cluster().pod(id).unwrap()) {
                Some(review) => drop(simulation.apply(&review, None)),
                None => simulation.remove_pod(id),
            }
        }
        simulation.settle();
        let pods = simulation.cluster().pods().filter(|pod| !pod.is_ready()).count();
        simulation.roll_back(&checkpoint);
        (name, pods)
    });
    stranded.collect()
}

#[test]
fn the_loss_that_is_to_be_survived_strands_no_more_pods_than_before() {
    let seeds = std::env::var("SEEDS").map_or(3, |it| it.parse().unwrap());
    for (loss, key) in [("node", HOSTNAME), ("zone", ZONE)] {
        let strands_more = |seed, loss| {
            let args = format!("{PRICED}, surviveLossOf: {loss}");
            mixed(18, seed, &args).with_input(|simulation, input| {
                let before = stranded(simulation, key);
                let plans = plan_cycles(simulation, &input, 100);
                let report = &plans.last().unwrap().consolidations[0];
                assert!(
                    plans.len() < 100 && (seed > 0 || report.nodes_after < 18),
                    "seed {seed}: {report}"
                );
                before
                    .iter()
                    .zip(stranded(simulation, key))
                    .any(|(before, after)| after.1 > before.1)
            })
        };
        assert!(strands_more(0, "nothing"), "the loss of a {loss} is no risk");
        let failing = Vec::from_iter((0..seeds).filter(|seed| strands_more(*seed, loss)));
        assert!(
            failing.is_empty(),
            "the loss of a {loss} strands more pods with seeds {failing:?}"
        );
    }
}

#[test]
fn every_pending_pod_gets_a_node_where_many_nodes_are_full_with_one_pod() {
    let names = Vec::from_iter((0..100).map(|at| format!("n{at:03}")));
    let nodes = names.iter().map(|name| node(name).allocatable(GPU, "2"));
    let mut world = world(nodes).strategy(MAKE_ROOM, "").steered();
    for (at, name) in names.iter().enumerate() {
        world = world.run(app(name).request(GPU, if at < 80 { "2" } else { "1" }), name);
    }
    for at in 0..10 {
        world = world.with(pending(pod(&format!("p{at}")).request(GPU, "2")));
    }
    world.with_input(|simulation, input| {
        let plans = plan_cycles(simulation, &input, 20);
        assert_eq!(plans.iter().flat_map(Plan::moves).count(), 10);
        assert_eq!(simulation.cluster().unscheduled_pods().count(), 0);
    });
}
