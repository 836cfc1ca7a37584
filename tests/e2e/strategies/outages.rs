//! Outages, pods left Pending and evictions wrongly withheld that users have reported of upstream.

use super::*;

#[test]
fn a_pod_stays_on_a_tainted_node_when_its_volume_s_zone_has_no_other() {
    let bed = cluster([node("n1").zone("a"), node("n2").zone("b")]);
    bed.apply_all(volume("disk").reachable_from(ZONE, &["a"]).claimed_by("data"));
    let db = bed.start(statefulset("db", 1).mounts("data"));
    bed.taint("n1", "broken:NoSchedule");
    expect(&bed, movable(policy(TAINTS, json!({}))), &[], "no access to the volume of claim data");

    assert_eq!(bed.evict(&db[0]).status, 201);
    wait_pending(&bed, "db");
}

#[test]
fn cordoned_nodes_are_emptied_only_into_a_new_one_and_one_pod_at_a_time() {
    let bed = cluster([node("n1"), node("n2")]);
    bed.start_on(app("web", 2), &["n1", "n2"]);
    for name in ["n1", "n2"] {
        bed.cordon(name);
        bed.taint(name, "node.kubernetes.io/unschedulable:NoSchedule");
    }
    let all = |percent| json!({"cpu": percent, "memory": percent, "pods": percent});
    let chart_default = policy(DUPLICATES, json!({}))
        .and(SPREAD, json!({}))
        .and("LowNodeUtilization", json!({"thresholds": all(20), "targetThresholds": all(50)}))
        .and(
            "RemovePodsHavingTooManyRestarts",
            json!({"podRestartThreshold": 100, "includingInitContainers": true}),
        )
        .and(TAINTS, json!({}))
        .and(NODE_AFFINITY, json!({"nodeAffinityType": [REQUIRED]}))
        .and(ANTI_AFFINITY, json!({}))
        .configure("DefaultEvictor", json!({"evictLocalStoragePods": true, "ignorePvcPods": true}));
    expect(&bed, &chart_default, &[], "2 stayed");

    bed.add_nodes(&["n3"]);
    let ready = bed.watch_ready("web");
    for _ in 0..2 {
        expect(&bed, &chart_default, &["web"], "-> n3");
        bed.wait_ready("web", 2);
    }
    assert_eq!(bed.nodes_of("web"), ["n3", "n3"]);
    assert_eq!(ready.lowest(), 1);
}

#[test]
fn old_replicas_restart_one_by_one_each_once_the_last_is_ready() {
    let bed = cluster([node("n1"), node("n2")]);
    let old = bed.start_on(app("web", 3), &["n1", "n1", "n2"]);
    let old: Vec<String> = old.iter().map(|pod| pod.uid().to_owned()).collect();
    let policy = policy(
        "PodLifeTime",
        json!({"maxPodLifeTimeSeconds": 0, "conditions": [{"type": "Ready", "status": "True"}]}),
    )
    .configure("DefaultEvictor", json!({"minReplicas": 2}));
    wait_past_creation(&bed, "web");

    let starting = bed.kubelet().keep_unready(move |pod| !old.iter().any(|uid| uid == pod.uid()));
    expect(&bed, &policy, &["web"], "1 moved");
    expect(&bed, &policy, &[], "MaxUnavailable");
    starting.release();
    bed.wait_ready("web", 3);
    expect(&bed, &policy, &["web"], "1 moved");
}

#[test]
fn a_lone_replica_that_cannot_be_doubled_stays_off_its_preferred_node() {
    let bed = cluster([node("n1").label("pool", "elastic"), node("n2").label("pool", "reserved")]);
    for workload in [app("web", 1).set("/spec/strategy/type", "Recreate"), statefulset("db", 1)] {
        bed.start_on(workload.prefers_node("pool", &["reserved"], 100), &["n1"]);
    }
    expect(
        &bed,
        policy(NODE_AFFINITY, json!({"nodeAffinityType": [PREFERRED]})),
        &[],
        "left 2 (MinReplicas)",
    );
}

fn wait_budget(bed: &Testbed, healthy: u32) {
    wait_until("the budget's status", || {
        bed.get("pdb", "web")["status"]["currentHealthy"] == healthy
    });
}

#[test]
fn a_dry_run_shows_a_pod_blocked_by_its_budget_as_a_real_run_does() {
    let bed = cluster([node("n1").taint("broken:NoSchedule"), node("n2")]);
    let web = bed.start_on(app("web", 1), &["n1"]);
    bed.apply(budget("web").min_available(1));
    wait_budget(&bed, 1);
    for flags in ["--dry-run", ""] {
        expect_with(
            &bed,
            movable(policy(TAINTS, json!({}))),
            flags,
            &[],
            "left 1 (DisruptionBudget)",
        );
    }
    assert_eq!(bed.evict(&web[0]).status, 429);
}

#[test]
fn a_resource_that_no_node_offers_is_named_until_it_is_declared_ignorable() {
    let bed = cluster([node("n1"), node("n2").label("tier", "ok")]);
    let ignoring =
        json!({"name": "NodeResourcesFit", "args": {"ignoredResources": ["example.com/token"]}});
    let _scheduler = bed.start_scheduler(
        &json!({"profiles": [{"schedulerName": "tokens", "pluginConfig": [ignoring]}]}),
    );
    let web = app("web", 1).scheduler("tokens").request("example.com/token", "1");
    bed.start_on(web.requires_node("tier", &["ok"]), &["n1"]);

    let mut args = json!({"nodeAffinityType": [REQUIRED]});
    expect(
        &bed,
        movable(policy(NODE_AFFINITY, args.clone())),
        &[],
        "insufficient example.com/token",
    );
    args["fitChecks"] = json!({"resources": {"exclude": ["example.com/token"]}});
    expect(&bed, movable(policy(NODE_AFFINITY, args)), &["web"], "n1 -> n2");
    settles_on(&bed, "web", &["n2"]);
}

#[test]
fn a_failed_pod_is_removed_though_no_other_node_would_take_it() {
    let bed = cluster([node("n1"), node("n2").taint("closed:NoSchedule")]);
    let web = bed.start(app("web", 1));
    let _left_alone = bed.kubelet().ignore(named(&web[0]));
    bed.patch_status("pod", &web[0], json!({"phase": "Failed"}));
    wait_until("the ReplicaSet to replace it", || bed.pods("web").len() == 2);

    let policy = policy("RemoveFailedPods", json!({"minPodLifetimeSeconds": 0}));
    expect(&bed, policy.configure("DefaultEvictor", json!({"nodeFit": true})), &["web"], "removed");
    assert!(bed.pods("web").iter().all(|pod| pod.uid() != web[0].uid()));
}

#[test]
fn a_pod_goes_pending_for_an_autoscaler_only_on_request_and_one_at_a_time() {
    let bed = cluster([node("n1").zone("a"), node("n2").zone("b")]);
    fill(&bed, "n2", "3950m");
    bed.start_on(app("web", 4).spread(ZONE, 1), &["n1"; 4]);
    let without_fit = policy(SPREAD, json!({"topologyBalanceNodeFit": false}));
    expect(
        &bed,
        without_fit.configure("DefaultEvictor", json!({"nodeFit": false})),
        &[],
        "insufficient cpu",
    );

    let opted_in =
        policy(SPREAD, json!({"fitChecks": {"disabled": ["resources"]}, "maxUnavailable": 3}));
    expect(&bed, &opted_in, &["web"], "with checks off");
    wait_pending(&bed, "web");
    expect(&bed, &opted_in, &[], "AwaitsReplacement");

    bed.apply(node("n3").zone("b"));
    settles_on(&bed, "web", &["n1", "n1", "n1", "n3"]);
    expect(&bed, &opted_in, &["web"], "-> n3");
}

#[test]
fn pods_without_a_budget_are_protected_and_those_with_one_are_not() {
    let bed = cluster([node("n1"), node("n2")]);
    bed.start_on(app("web", 2), &["n1", "n1"]);
    let protection = json!({"podProtections": {"extraEnabled": ["PodsWithoutPDB"]}});
    let policy = policy(DUPLICATES, json!({})).configure("DefaultEvictor", protection);
    expect(&bed, &policy, &[], "PodsWithoutPDB protects it");

    bed.apply(budget("web").max_unavailable(1));
    wait_budget(&bed, 2);
    expect(&bed, &policy, &["web"], "n1 -> n2");
    settles_on(&bed, "web", &["n1", "n2"]);
}
