//! The slow start of single moves, and the follow-ups that make the rest.

use super::*;

/// Twenty workloads each have a replica to move from node `a` to node `b`.
fn clearing() -> World {
    let mut world = World { starts_slowly: true, ..tainted() }.with(node("c").cordoned());
    for index in 10..30 {
        world = world.run(app(&format!("app{index}")), "a c");
    }
    world
}

impl World {
    /// Runs a follow-up of the last cycle, or else a regular one. Returns the new pods, which are not Ready.
    fn follow_up(&mut self) -> Vec<String> {
        let plan = self.plan();
        let moves = plan.moves().map(|each| {
            self.replace(&each.pod.name, each.to.as_deref().unwrap(), false);
            format!("{}x", each.pod.name)
        });
        let pods = moves.collect();
        self.handover = plan.handover;
        pods
    }

    fn regular_cycle(&mut self) -> Vec<String> {
        self.handover = std::mem::take(&mut self.handover).for_regular_cycle();
        self.follow_up()
    }

    fn turn_ready(&mut self, pods: &[String]) {
        for pod in pods {
            *self = self.clone().edit("Pod", pod, |it| it.running(true));
        }
    }

    /// The number of moves in each cycle, where all replacements are Ready by the next.
    fn waves(mut self) -> Vec<usize> {
        let mut waves = Vec::new();
        loop {
            let needs_follow_up = self.plan().needs_follow_up();
            let pods = self.follow_up();
            waves.push(pods.len());
            self.turn_ready(&pods);
            assert!(waves.len() < 10, "the follow-ups never end: {waves:?}");
            if !needs_follow_up {
                return waves;
            }
        }
    }
}

#[test]
fn single_moves_start_three_at_a_time_and_each_that_is_done_makes_way_for_two() {
    assert_eq!(clearing().waves(), [3, 6, 11]);

    let mut world = clearing();
    let first = world.follow_up();
    assert_eq!(world.follow_up(), NOTHING);
    assert_eq!(world.regular_cycle(), NOTHING);
    world.turn_ready(&first[..1]);
    assert_eq!(world.follow_up().len(), 2);
}

#[test]
fn a_single_move_is_done_only_past_min_ready_seconds() {
    let mut world = clearing().edit("Deployment", "app", |it| it.set("/spec/minReadySeconds", 60));
    for pod in world.follow_up() {
        world = world.edit("Pod", &pod, harm::ready_since(now()));
    }
    assert_eq!(world.follow_up(), NOTHING);
    world.now = in_minutes(2);
    assert_eq!(world.follow_up().len(), 6);
}

#[test]
fn successes_count_only_while_moves_wait_for_them() {
    let mut world = clearing().top_level("maxNoOfPodsToEvictTotal: 3");
    let pods = world.follow_up();
    world.turn_ready(&pods);
    assert_eq!(world.top_level("").regular_cycle().len(), 3);
}

#[test]
fn follow_ups_share_the_limits_of_their_regular_cycle() {
    for limit in ["Total", "PerNode", "PerNamespace"] {
        let world = clearing().top_level(&format!("maxNoOfPodsToEvict{limit}: 5"));
        assert_eq!(world.waves(), [3, 2], "{limit}");
    }
    let args = "thresholds: {cpu: 20}, targetThresholds: {cpu: 25}, evictionLimits: {node: 4}";
    let mut own_limit = World { strategies: Vec::new(), ..clearing() }.strategy(LOW, args);
    own_limit = own_limit.edit("Node", "a", |it| it.set("/spec/taints", json!([])));
    let waves = own_limit.edit("Node", "c", |it| it.allocatable("cpu", "9")).waves();
    assert_eq!(waves, [3, 1]);
}

#[test]
fn a_follow_up_takes_only_the_pods_that_were_left_waiting() {
    let world = World { strategies: Vec::new(), ..clearing() };
    // The replacements are as old as the pods that they replace.
    let waves = world.strategy(LIFETIME, "maxPodLifeTimeSeconds: 60").waves();
    assert!(waves.iter().sum::<usize>() <= 40, "{waves:?}");
}

#[test]
fn a_pod_that_is_down_does_not_wait() {
    let world = clearing().edit("Pod", "app29-0", |it| it.running(false));
    assert_eq!(world.moves(), ["app10-0>b", "app11-0>b", "app12-0>b", "app29-0>b"]);
}

#[test]
fn a_workload_that_lacked_a_pod_already_does_not_hold_the_others_up() {
    let mut world = clearing().evictor("minReplicas: 1, maxUnavailable: 2");
    world = world.edit("Pod", "app10-1", |it| it.running(false));
    assert_eq!(world.waves(), [3, 6, 11]);
}

#[test]
fn the_unready_replacements_of_an_earlier_process_take_slots() {
    let mut world = clearing();
    let records = world.follow_up().into_iter().take(2).map(|name| {
        let uid = pod(&name).stored().json().uid().to_owned();
        json!({"namespace": "default", "name": name, "uid": uid, "created": now()})
    });
    world.memory.unready_replacements = serde_json::from_value(records.collect()).unwrap();
    world.handover = Handover::default();
    assert_eq!(world.moves().len(), 1);
}

#[test]
fn a_node_that_was_underused_is_filled_to_its_target_although_the_first_moves_end_that() {
    let mut world = World { starts_slowly: true, ..world(nodes("a b")) }.strategy(LOW, LOW_20_50);
    for index in 10..24 {
        world = world.run(app(&format!("app{index}")).cpu("280m"), "a");
    }
    assert_eq!(world.waves(), [3, 4]);
}

#[test]
fn a_follow_up_leaves_the_room_of_a_replacement_that_is_still_to_come() {
    let mut world = World { starts_slowly: true, ..tainted() }
        .edit("Node", "a", |node| node.allocatable("cpu", "8"))
        .run(statefulset("db", 1).cpu("3"), "a");
    for (name, cpu) in [("e", "100m"), ("f", "100m"), ("g", "100m"), ("late", "2")] {
        world = world.run(app(name).cpu(cpu), "a");
    }
    let plan = world.plan();
    assert_eq!(moves_of(&plan), ["db-0>b", "e-0>b", "f-0>b"]);
    world.handover = plan.handover;
    world.replace("e-0", "b", true);
    world.replace("f-0", "b", true);
    let stopping =
        world.edit("Pod", "db-0", |it| it.set("/metadata/deletionTimestamp", json!(now())));
    assert_eq!(stopping.moves(), ["g-0>b"]);
}

#[test]
fn a_later_strategy_gets_its_turn_once_an_earlier_one_has_left_slots() {
    let world = clearing().with(node("d")).strategy(DUPLICATES, "").run(app("twin"), "d d");
    assert_eq!(world.waves(), [3, 6, 12]);
}
