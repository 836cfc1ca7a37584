//! Fit checks switched one by one, with the guard enforcing.

#[expect(dead_code, reason = "the example's `main`")]
#[path = "../../../examples/gpu.rs"]
mod gpu;

use super::*;
use crate::support::guard::Guard;

const GPU: &str = "nvidia.com/gpu";

fn off(checks: &[&str]) -> Value {
    json!({"fitChecks": {"disabled": checks}})
}

/// Runs a cycle with the example's plugins, which must evict a pod of each of these applications.
#[track_caller]
fn expect_custom(bed: &Testbed, policy: impl ToString, apps: &[&str]) {
    let (evicted, ()) = evicted_by(bed, || deschedule_with(gpu::plugins(), bed, policy));
    assert_eq!(apps_of(&evicted), apps);
}

#[test]
fn taint_and_node_affinity_evict_with_the_resource_check_off() {
    let bed = cluster([node("n1").taint("broken:NoSchedule"), node("n2").label("tier", "ok")]);
    fill(&bed, "n2", "4");
    bed.start_on(app("api", 2).tolerates("broken").requires_node("tier", &["ok"]), &["n1", "n1"]);
    bed.start_on(app("web", 2), &["n1", "n1"]);
    let _guard = Guard::start(&bed);

    let policy =
        policy(TAINTS, json!({})).and(NODE_AFFINITY, json!({"nodeAffinityType": [REQUIRED]}));
    expect(&bed, &policy, &[], "insufficient cpu");
    expect(
        &bed,
        policy.configure("DefaultEvictor", off(&["resources"])),
        &["api", "web"],
        "2 moved",
    );
    wait_pending(&bed, "api");
    wait_pending(&bed, "web");
}

#[test]
fn pod_life_time_checks_resources_only_though_no_node_matches_the_selector() {
    let bed = cluster([node("n1"), node("n2")]);
    bed.start_on(app("huge", 2).cpu("5"), &["n1", "n1"]);
    bed.start_on(app("web", 2).node_selector("pool", "gone"), &["n2", "n2"]);
    wait_past_creation(&bed, "web");
    let _guard = Guard::start(&bed);

    let mut args = json!({"maxPodLifeTimeSeconds": 0});
    expect(&bed, policy("PodLifeTime", args.clone()), &[], "left 4 (NoNode)");
    args["fitChecks"] = json!({"disabled": ["*"], "enabled": ["resources"]});
    expect(&bed, policy("PodLifeTime", args), &["web"], "left 2 (NoNode)");
    wait_pending(&bed, "web");
}

#[test]
fn anti_affinity_evicts_with_no_room_anywhere_but_still_respects_affinity_and_taints() {
    let pool = |name: &str| node(name).label("pool", name);
    let bed = cluster([pool("n1"), pool("n2"), pool("n3").taint("closed:NoSchedule")]);
    fill(&bed, "n2", "4");
    fill(&bed, "n3", "4");
    for (name, pools) in
        [("free", &["n1", "n2"][..]), ("pinned", &["n1"]), ("shut-out", &["n1", "n3"])]
    {
        bed.start_on(
            app(name, 2).anti_affinity(name, HOSTNAME).requires_node("pool", pools),
            &["n1", "n1"],
        );
    }
    let _guard = Guard::start(&bed);

    expect(&bed, policy(ANTI_AFFINITY, json!({})), &[], "6 stayed");
    expect(&bed, policy(ANTI_AFFINITY, off(&["resources"])), &["free"], "left 4 (NoBetterNode)");
    wait_pending(&bed, "free");
}

#[test]
fn checks_are_switched_off_for_another_scheduler_s_pods_alone() {
    let bed = cluster([node("n1").taint("broken:NoSchedule"), node("n2")]);
    fill(&bed, "n2", "4");
    bed.start_on(app("batch", 2).scheduler("batch"), &["n1", "n1"]);
    bed.start_on(app("web", 2), &["n1", "n1"]);
    let _guard = Guard::start(&bed);

    expect(&bed, policy(TAINTS, json!({})), &[], "4 stayed");
    let args = json!({"fitChecks": {"forPods": [{"schedulerName": "batch", "disabled": ["*"]}]}});
    expect(&bed, policy(TAINTS, args), &["batch"], "left 2 (NoBetterNode)");
}

#[test]
fn an_eviction_with_a_check_off_lifts_the_guard_s_same_node_rule() {
    let bed = cluster([node("n1"), node("n2")]);
    fill(&bed, "n2", "4");
    let web = bed.start(app("web", 2));
    let _guard = Guard::start(&bed);

    assert_eq!(bed.evict(&web[0]).cause(), "SameNode");
    expect(&bed, policy(DUPLICATES, off(&["resources", "scores"])), &["web"], "with checks off");
}

#[test]
fn a_custom_check_applies_to_one_strategy_and_one_workload() {
    let small = node("small").allocatable(GPU, "4").label("nvidia.com/gpu.memory", "16000");
    let bed = cluster([node("n1").allocatable(GPU, "4").taint("broken:NoSchedule"), small]);
    for name in ["render", "trainer"] {
        bed.start_on(app(name, 2).request(GPU, "1"), &["n1", "n1"]);
    }
    let _guard = Guard::start(&bed);

    let for_trainer =
        json!({"labelSelector": {"matchLabels": {"app": "trainer"}}, "enabled": ["GpuMemory"]});
    let checked = policy(TAINTS, json!({"fitChecks": {"forPods": [for_trainer]}}))
        .configure("GpuMemory", json!({"minMebibytes": 40000}));
    expect_custom(&bed, &checked, &["render"]);
    settles_on(&bed, "render", &["n1", "small"]);

    let trainers = json!({"labelSelector": {"matchLabels": {"app": "trainer"}}});
    let mut only_trainers = trainers.clone();
    only_trainers["fitChecks"] = json!({"enabled": ["GpuMemory"]});
    let checked_for_taints =
        policy(TAINTS, only_trainers).configure("GpuMemory", json!({"minMebibytes": 40000}));
    expect_custom(&bed, &checked_for_taints, &[]);
    bed.patch("node", "n1", json!({"spec": {"taints": null}}));
    expect_custom(&bed, checked_for_taints.and(DUPLICATES, trainers), &["trainer"]);
}

#[test]
fn a_custom_strategy_declares_the_checks_that_it_switches_off() {
    let bed = cluster([node("n1").allocatable(GPU, "1"), node("n2").allocatable(GPU, "1")]);
    bed.start_on(app("trainer", 3).request(GPU, "1"), &["n1", "n1", "n2"]);
    let _guard = Guard::start(&bed);

    expect_custom(
        &bed,
        policy("RemovePodsWithLostGpus", json!({"fitChecks": {"enabled": ["resources"]}})),
        &[],
    );
    expect_custom(&bed, policy("RemovePodsWithLostGpus", json!({})), &["trainer"]);
    wait_pending(&bed, "trainer");
    assert_eq!(bed.nodes_of("trainer"), ["", "n1", "n2"]);
}
