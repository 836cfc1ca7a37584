//! The ways in which a move that looks useful can do harm.

use evictwise_rules::learning::MemoryUpdate;

use super::consolidate::sparse;
use super::make_room::{in_pieces, pending};
use super::*;

/// Node `a` could be freed into node `b`.
fn freeing() -> World {
    world(nodes("a b")).strategy(CONSOLIDATE, "").steered().fill("b", "1")
}

/// A node for a sibling, so that a move to `b` leaves a workload on two nodes. It takes no more pods.
fn elsewhere() -> Object {
    node("c").allocatable("pods", "1").annotation("karpenter.sh/do-not-disrupt", "true")
}

pub(super) fn ready_since(time: Timestamp) -> impl Fn(Object) -> Object {
    move |pod| {
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": time});
        pod.set("/status/conditions", json!([ready]))
    }
}

#[test]
fn no_strategy_takes_back_a_pod_that_has_made_way_before_its_group_has_ended() {
    for (rival, args) in [(NODE_AFFINITY, PREFERRED), (CONSOLIDATE, "ignorePreferences: true")] {
        // The two replicas leave node `a` one after the other, and only the second needs the room of `x`.
        let replicas = app("y").cpu("1").requires_node(HOSTNAME, &["a", "b"]);
        let fond = app("x").cpu("1").prefers_node(HOSTNAME, &["b"], 100);
        let world = world([node("a"), node("b"), node("c").allocatable("cpu", "1")]);
        let world = world.strategy(rival, args).strategy(MAKE_ROOM, "").steered();
        let world = world.run(replicas, "a a").run(fond, "b").fill("a", "0").fill("b", "2");
        let world = world.with(pending(pod("large").cpu("4")));
        assert_eq!(world.settle("x"), (3, "c".into()), "{rival}");
        assert_eq!(world.settle("large"), (3, "a".into()), "{rival}");
    }
}

#[test]
fn a_replica_stays_until_its_sibling_is_past_min_ready_seconds() {
    let web = app("web").set("/spec/minReadySeconds", 120);
    for world in [freeing(), tainted().evictor("")] {
        let since = |minutes| {
            let world = world.clone().with(elsewhere()).run(web.clone(), "a c");
            world.edit("Pod", "web-1", ready_since(in_minutes(minutes))).moves()
        };
        assert_eq!(since(-1), NOTHING);
        assert_eq!(since(-3), ["web-0>b"]);
    }
    assert_eq!(freeing().run(web, "a a").settle("web"), (2, "b b".into()));
}

#[test]
fn an_optional_move_takes_no_pod_of_a_workload_that_has_an_unready_one() {
    let blip = |world: World, pods| world.edit("Pod", pods, |pod| pod.running(false)).moves();
    assert_eq!(blip(freeing().run(statefulset("db", 1), "a"), "db"), NOTHING);
    assert_eq!(blip(freeing().run(app("web"), "a a a"), "web"), NOTHING);
    let large =
        freeing().evictor("maxUnavailable: 3").with(elsewhere()).run(app("web"), "a c b b b");
    assert_eq!(large.moves(), ["web-0>b"]);
    assert_eq!(blip(large, "web-4"), NOTHING);
    let fond = statefulset("db", 1).prefers_node(HOSTNAME, &["b"], 100);
    let single = world(nodes("a b")).strategy(NODE_AFFINITY, PREFERRED).run(fond, "a");
    assert_eq!(blip(single, "db"), NOTHING);
}

#[test]
fn moves_start_three_at_a_time_and_each_that_is_done_makes_way_for_two() {
    let mut world = World { starts_slowly: true, ..freeing() }.with(elsewhere());
    for index in 10..22 {
        world = world.run(app(&format!("app{index}")), "a c");
    }
    let evicted = |world: &mut World| {
        let steps = world.cycle();
        Vec::from_iter(steps.split(' ').filter_map(|it| Some(it.strip_suffix('>')?.to_owned())))
    };
    let first = evicted(&mut world);
    assert_eq!(first.len(), 3);
    for pod in &first {
        world.replace(pod, "b", false);
    }
    assert_eq!(evicted(&mut world), NOTHING);
    world.replace(&format!("{}x", first[0]), "b", true);
    assert_eq!(evicted(&mut world.clone()).len(), 2);

    // A pod that has left by itself shows nothing of how replacements fare.
    let mut scaled = world.clone();
    scaled.replace("app21-0", "b", true);
    assert_eq!(evicted(&mut scaled).len(), 2);

    // A replacement that fails undoes what the earlier successes have earned.
    let failing = format!("{}x", first[1]);
    let waiting = json!([{"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]);
    let mut world =
        world.edit("Pod", &failing, |it| it.set("/status/containerStatuses", waiting.clone()));
    let uid = pod(&failing).stored().json().uid().to_owned();
    let record = json!([{"namespace": "default", "name": failing, "uid": uid, "created": now()}]);
    world.memory.unready_replacements = serde_json::from_value(record).unwrap();
    assert_eq!(evicted(&mut world).len(), 1);
}

#[test]
fn no_node_is_freed_while_another_of_its_pool_is_being_drained_or_just_was() {
    let upgrading = || {
        let world = freeing().run(app("web"), "a").with(node("old").cordoned().label("pool", "x"));
        world.run(app("late"), "old")
    };
    assert_eq!(upgrading().moves(), NOTHING);
    assert!(upgrading().plan().skipped[0].reason.contains("node old is being drained"));
    assert_eq!(upgrading().strategy(CONSOLIDATE, "nodeSelector: pool!=x").moves(), ["web-0>b"]);

    let observe = |world: &mut World| {
        let cluster = world.cluster();
        let pool = "pool!=x".parse().unwrap();
        let drains = world.memory.drains.observed(&cluster, &world.guard, &[&pool], world.now);
        world.memory.learn(&MemoryUpdate::Drains(drains), &world.scheduler);
    };
    let mut draining = upgrading();
    observe(&mut draining);
    let mut drained = World { memory: draining.memory.clone(), ..freeing().run(app("web"), "a") };
    observe(&mut drained);
    assert_eq!(World { now: in_minutes(9), ..drained.clone() }.moves(), NOTHING);
    let other_pool = drained.clone().strategy(CONSOLIDATE, "nodeSelector: pool!=x");
    assert_eq!(other_pool.moves(), ["web-0>b"]);
    assert_eq!(World { now: in_minutes(10), ..drained }.moves(), ["web-0>b"]);
    // A node that stays cordoned with its pods is no drain.
    assert_eq!(World { now: in_minutes(60), ..draining }.moves(), ["web-0>b"]);
}

#[test]
fn a_group_that_is_under_way_gives_its_node_back_when_a_drain_begins() {
    let mut world = freeing().with(elsewhere()).run(app("web"), "a a c");
    assert_eq!(world.cycle(), "+a web-0>");
    world.replace("web-0", "b", true);
    assert_eq!(world.clone().edit("Node", "a", Object::cordoned).cycle(), "-a");
    assert_eq!(world.with(node("old").cordoned()).run(app("late"), "old").cycle(), "-a");
}

#[test]
fn high_node_utilization_waits_for_calm_too() {
    let calm = world(nodes("a b")).strategy(HIGH, "thresholds: {cpu: 20}").steered();
    let calm = calm.fill("b", "2").run(app("web"), "a");
    assert_eq!(calm.moves(), ["web-0>b"]);
    assert_eq!(calm.with(node("old").cordoned()).fill("old", "2").moves(), NOTHING);
}

#[test]
fn work_that_runs_once_is_left_to_finish_and_its_node_is_marked_meanwhile() {
    let workflow = object("argoproj.io/v1alpha1", "Workflow", "etl").stored().json();
    let step = |node| {
        let step = pod("step").cpu("1500m").pod_spec(json!({"restartPolicy": "Never"}));
        step.owned_by(&workflow).on(node).stored().running(true)
    };
    let mut world = freeing().with(step("a")).run(job("batch", 2), "a a").run(app("web"), "a");
    assert_eq!(world.cycle(), "+a web-0>");
    let in_the_way = in_pieces().fill("b", "0").edit("Pod", "x-0", |_| step("a"));
    assert!(!in_the_way.moves().contains(&"step>b".to_owned()));
}

#[test]
fn no_pod_is_steered_past_a_soft_taint_that_it_does_not_tolerate() {
    const CANDIDATE: &str = "DeletionCandidateOfClusterAutoscaler";
    let doomed = |it: Object| it.taint(&format!("{CANDIDATE}=1:PreferNoSchedule"));
    let fond = app("web").prefers_node(HOSTNAME, &["b"], 100);
    let single = |web: Object| {
        let world = world(nodes("a b")).strategy(NODE_AFFINITY, PREFERRED).steered();
        world.run(web, "a").edit("Node", "b", doomed).moves()
    };
    assert_eq!(single(fond.clone()), NOTHING);
    assert_eq!(single(fond.tolerates(CANDIDATE)), ["web-0>b"]);
    let packing = freeing().strategy(CONSOLIDATE, "ignorePreferences: true").run(app("web"), "a");
    assert_eq!(packing.edit("Node", "b", doomed).moves(), NOTHING);
}

#[test]
fn a_preview_starts_every_pending_pod_that_gets_room() {
    let names = Vec::from_iter((0..30).map(|index| format!("n{index}")));
    let mut world = world(nodes(&names.join(" "))).strategy(MAKE_ROOM, "").steered();
    for name in &names {
        world = world.run(app(&format!("on-{name}")).cpu("1"), name);
    }
    for index in 0..20 {
        world = world.with(pending(pod(&format!("large{index}")).cpu("4").label("app", "large")));
    }
    let plans = world.with_input(|simulation, input| {
        let plans = plan_cycles(simulation, &input, 20);
        assert_eq!(simulation.cluster().unscheduled_pods().count(), 0);
        plans
    });
    let last = plans.last().unwrap();
    assert!(last.is_quiet());
    assert_eq!(last.nodes.iter().map(|node| node.after.cpu).sum::<i64>(), 110_000);
}

#[test]
fn a_preview_is_not_quiet_with_a_node_half_emptied_and_counts_the_moves_of_all_cycles() {
    let world = freeing().run(app("web"), "a a a");
    let plans = world.with_input(|simulation, input| plan_cycles(simulation, &input, 10));
    assert_eq!(Vec::from_iter(plans.iter().map(Plan::is_quiet)), [false, false, false, true]);
    assert!(plans.iter().all(|plan| plan.consolidations[0].moves == 3));
}

#[test]
fn a_preview_gives_lasting_reasons_for_the_pods_that_it_has_moved() {
    let world = sparse("a b c", "2").evictor("minPodAge: 10m");
    let plans = world.with_input(|simulation, input| plan_cycles(simulation, &input, 10));
    let kept = &plans.last().unwrap().consolidations[0].kept;
    assert_eq!(kept.len(), 2);
    assert!(kept.iter().all(|it| !it.why.contains("minPodAge") && !it.why.contains("group")));
}

#[test]
fn a_budget_is_blamed_only_for_the_pods_that_it_selects() {
    let status = json!({"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "disruptionsAllowed": 0});
    let primary = budget("primary").min_available(1).stored().set("/status", status);
    let world = (world(nodes("a b c d")).strategy(CONSOLIDATE, "").fill("d", "1"))
        .run(statefulset("pg", 3).cpu("100m"), "a b c")
        .edit("Pod", "pg-0", |it| it.label("role", "primary"))
        .with(primary.set("/spec/selector", json!({"matchLabels": {"role": "primary"}})));
    assert_eq!(world.plan().consolidations[0].freed, ["b", "c"]);
}
