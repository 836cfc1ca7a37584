//! MakeRoom.

use evictwise_rules::marks::NodeMark;

use super::*;

const GPU: &str = "example.com/gpu";

/// Unschedulable for two days.
pub(super) fn pending(pod: Object) -> Object {
    let condition = json!({
        "type": "PodScheduled", "status": "False", "reason": "Unschedulable",
        "lastTransitionTime": "2025-01-01T00:00:00Z",
    });
    pod.stored().set("/status", json!({"phase": "Pending", "conditions": [condition]}))
}

fn making_room(nodes: impl IntoIterator<Item = Object>) -> World {
    world(nodes).strategy(MAKE_ROOM, "").steered()
}

/// Two half-full nodes, and a pod that needs three quarters of one.
pub(super) fn in_pieces() -> World {
    let world =
        making_room(nodes("a b")).run(app("x").cpu("1500m"), "a").run(app("y").cpu("2"), "b");
    world.with(pending(pod("large").cpu("3")))
}

impl World {
    /// Plays cycles until one is quiet. Returns the moves, and the node of each pod that started.
    #[track_caller]
    fn nominations(&self) -> (usize, Vec<String>) {
        self.with_input(|simulation, input| {
            let pending = Vec::from_iter(simulation.cluster().unscheduled_pods().map(|it| it.id));
            let plans = plan_cycles(simulation, &input, 10);
            plans.iter().for_each(|plan| println!("{plan}"));
            assert!(plans.len() < 10, "the cycles never come to rest");
            let cluster = simulation.cluster();
            assert!(cluster.nodes().all(|node| NodeMark::of(&node).is_none()));
            let nominated = cluster
                .resolve(&pending)
                .filter_map(|pod| Some(format!("{}>{}", pod.meta.name, pod.node_name.as_ref()?)));
            let mut nominated = Vec::from_iter(nominated);
            nominated.sort();
            (plans.iter().map(|plan| plan.moves().count()).sum(), nominated)
        })
    }

    #[track_caller]
    fn why_no_room(&self) -> String {
        let mut plan = self.plan();
        assert_eq!(moves_of(&plan), NOTHING);
        plan.pending.remove(0).why.unwrap()
    }
}

#[test]
fn the_smallest_pod_that_is_enough_moves_with_or_without_steering() {
    for world in [in_pieces(), World { steers: false, ..in_pieces() }] {
        assert_eq!(world.moves(), ["x-0>b"]);
        assert_eq!(world.nominations(), (1, vec!["large>a".to_owned()]));
    }
}

#[test]
fn the_most_important_pod_gets_the_only_room() {
    let urgent =
        pod("urgent").cpu("3").pod_spec(json!({"priority": 5, "preemptionPolicy": "Never"}));
    assert_eq!(in_pieces().with(pending(urgent)).nominations().1, ["urgent>a"]);
}

#[test]
fn memory_ports_and_anti_affinity_are_made_room_for() {
    let two =
        || making_room([node("a").zone("1"), node("b").zone("2"), node("c").zone("1").cordoned()]);
    let on_a = |pod: Object| pending(pod.node_selector(HOSTNAME, "a"));
    for world in [
        two().run(app("x").memory("10Gi"), "a").with(on_a(pod("p").memory("10Gi"))),
        two().run(app("x").host_port(80), "a").with(on_a(pod("p").host_port(80))),
        two().run(app("x"), "a").with(on_a(pod("p").anti_affinity("x", HOSTNAME))),
        two()
            .run(app("x").anti_affinity("p", HOSTNAME), "a")
            .with(on_a(pod("p").label("app", "p"))),
        two()
            .edit("Node", "c", |it| it.set("/spec/unschedulable", false))
            .run(app("x"), "c")
            .with(on_a(pod("p").anti_affinity("x", ZONE))),
    ] {
        assert_eq!(world.clone().run(app("bystander"), "a").moves(), ["x-0>b"]);
        assert_eq!(world.nominations().1, ["p>a"]);
    }
}

#[test]
fn two_pods_get_eight_gpus_each_in_four_moves() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let world = making_room(names.map(|name| node(name).allocatable(GPU, "8")))
        .run(app("one").request(GPU, "1"), "a b c d d e e f f")
        .run(app("two").request(GPU, "2"), "a b c d e f")
        .with(pending(pod("p").request(GPU, "8")))
        .with(pending(pod("q").request(GPU, "8")));
    let (moves, nominated) = world.nominations();
    assert_eq!((moves, nominated.len()), (4, 2));
}

#[test]
fn a_node_that_is_cleared_for_one_pod_may_take_those_that_another_displaces() {
    let only_on = |node, pod: Object| pending(pod.node_selector(HOSTNAME, node));
    let world = making_room([node("a").zone("1"), node("b").zone("1"), node("c").zone("2")])
        .run(app("x").cpu("500m").node_selector(ZONE, "1"), "a")
        .run(app("y").cpu("2"), "b")
        .with(only_on("a", pod("p").cpu("4")))
        .with(only_on("b", pod("q").cpu("3")));
    assert_eq!(world.nominations(), (2, vec!["p>a".to_owned(), "q>b".to_owned()]));
}

#[test]
fn a_pod_that_others_are_serving_is_left_alone() {
    let edited =
        |fields: Value| in_pieces().edit("Pod", "large", move |it| it.merge(fields.clone()));
    let gated = edited(json!({"spec": {"schedulingGates": [{"name": "example.com/quota"}]}}));
    for unseen in [gated, in_pieces().strategy(MAKE_ROOM, "pendingFor: 49h")] {
        assert_eq!(unseen.plan().to_string(), "0 moved, 0 stayed");
    }
    assert!(
        edited(json!({"status": {"nominatedNodeName": "a"}})).why_no_room().contains("nominated")
    );
    assert!(edited(json!({"spec": {"priority": 9}})).why_no_room().contains("preempt"));

    let joined = node("new").node_ready(false).taint("node.kubernetes.io/not-ready:NoSchedule");
    let joined = joined.set("/metadata/creationTimestamp", now().to_string());
    assert!(in_pieces().with(joined.clone()).why_no_room().contains("autoscaler"));
    let with_gpu = in_pieces().edit("Node", "a", |node| node.allocatable(GPU, "1")).edit(
        "Pod",
        "large",
        |pod| pod.request(GPU, "1"),
    );
    assert_eq!(with_gpu.with(joined).moves(), ["x-0>b"], "the new node has no GPU");
    let mut announced = in_pieces();
    announced.usage.scale_ups.insert(pod("large").stored().json().uid().into());
    assert!(announced.why_no_room().contains("autoscaler"));
}

#[test]
fn where_no_moves_would_do_it_says_what_is_short() {
    let needing = |pod: Object| {
        making_room(nodes("a b"))
            .fill("a", "2")
            .run(app("x").cpu("2500m"), "b")
            .with(pending(pod))
            .why_no_room()
    };
    assert_eq!(
        needing(pod("p").cpu("5")),
        "it needs 5000m of cpu, and the largest node for it has 4000m"
    );
    assert_eq!(
        needing(pod("p").cpu("4")),
        "it needs 4000m of cpu, and all nodes together have 3500m free"
    );
    assert_eq!(
        needing(pod("p").cpu("2092m")),
        "the nearest node, a, lacks 92m of cpu, and default/filler-a stays there: it has no controller"
    );
    assert!(needing(pod("p").node_selector("no", "node")).contains("2 nodes with no match"));
}

/// A node, and amounts of CPU and memory.
#[derive(Clone, Copy, Debug)]
struct SmallPod {
    node: usize,
    amounts: [u32; 2],
    /// Pods of the same colour other than 0 share no node.
    colour: u32,
}

const SMALL_NODE: u32 = 10;

fn fits(pods: &[SmallPod], pod: SmallPod, node: usize) -> bool {
    let there = || pods.iter().filter(|other| other.node == node);
    let used = |at: usize| there().map(|other| other.amounts[at]).sum::<u32>();
    (0..2).all(|at| used(at) + pod.amounts[at] <= SMALL_NODE)
        && (pod.colour == 0 || there().all(|other| other.colour != pod.colour))
}

/// Tries every series of so many moves.
fn has_room_after(pods: &mut [SmallPod], pending: SmallPod, nodes: usize, moves: usize) -> bool {
    (0..nodes).any(|node| fits(pods, pending, node))
        || (0..pods.len() * nodes).filter(|_| moves > 0).any(|choice| {
            let at = choice / nodes;
            let to = choice % nodes;
            let from = pods[at].node;
            from != to && fits(pods, pods[at], to) && {
                pods[at].node = to;
                let has_room = has_room_after(pods, pending, nodes, moves - 1);
                pods[at].node = from;
                has_room
            }
        })
}

#[test]
fn it_finds_room_whenever_an_exhaustive_search_of_three_moves_does() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut by_moves = [0; 3];
    while by_moves.iter().sum::<usize>() < 200 {
        let node_count = random.usize(3..=4);
        let mut draw = |most| SmallPod {
            node: random.usize(..node_count),
            amounts: [random.u32(1..=most), random.u32(1..=most)],
            colour: random.u32(..6).saturating_sub(3),
        };
        let wanted = draw(9);
        let mut pods = Vec::new();
        for pod in Vec::from_iter((0..4 * node_count).map(|_| draw(5))) {
            pods.extend(fits(&pods, pod, pod.node).then_some(pod));
        }
        let fewest = (0..=3).find(|moves| has_room_after(&mut pods, wanted, node_count, *moves));
        // The cases that need one move would otherwise crowd out the others.
        let Some(fewest) = fewest.filter(|it| *it > 0 && by_moves[it - 1] < 70) else { continue };
        by_moves[fewest - 1] += 1;

        let shaped = |object: Object, SmallPod { amounts: [cpu, memory], colour, .. }| {
            let sized = object.cpu(&cpu.to_string()).memory(&format!("{memory}Gi"));
            let term = json!({"labelSelector": {"matchLabels": {"colour": format!("{colour}")}}, "topologyKey": HOSTNAME});
            let rule = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
            let labelled = sized.pod_label("colour", &colour.to_string());
            if colour == 0 { labelled } else { labelled.pod_spec(json!({"affinity": rule})) }
        };
        let sized =
            |at| node(&format!("n{at}")).allocatable("cpu", "10").allocatable("memory", "10Gi");
        let world = making_room((0..node_count).map(sized)).with(pending(shaped(pod("p"), wanted)));
        let world = pods.iter().enumerate().fold(world, |world, (at, pod)| {
            world.run(shaped(app(&format!("app{at}")), *pod), &format!("n{}", pod.node))
        });
        let (moves, nominated) = world.nominations();
        assert_eq!((moves, nominated.len()), (fewest, 1), "{wanted:?} among {pods:?}");
    }
}

#[test]
fn a_freed_node_is_opened_for_displaced_pods_only_if_nothing_else_will_do() {
    let gpu_node = node("a").allocatable(GPU, "1");
    let world = making_room([gpu_node, node("b"), node("c")])
        .marked("b", in_minutes(50))
        .run(app("web").cpu("3"), "a")
        .with(pending(pod("train").cpu("3").request(GPU, "1")));
    assert_eq!(world.moves(), ["web-0>c"]);
    assert_eq!(world.fill("c", "2").moves(), ["web-0>b"]);
}
