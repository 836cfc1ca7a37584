//! Futile evictions and loops that users have reported of upstream.

use super::*;

#[test]
fn a_pod_barred_from_the_idle_node_is_skipped_for_one_that_is_not() {
    let own = |key| (app("web", 2).anti_affinity("web", key), vec!["n1", "n2"], None);
    let others = (app("web", 1), vec!["n1"], Some(app("rival", 1).anti_affinity("web", HOSTNAME)));
    for (web, on, rival) in [own(HOSTNAME), own(ZONE), others] {
        let bed = cluster([node("n1").zone("a"), node("n2").zone("b")]);
        bed.apply(priority_class("high", 100));
        fill(&bed, "n1", "1200m");
        let web = bed.start_on(web.cpu("500m"), &on);
        bed.start_on(app("api", 1).cpu("500m").priority_class("high"), &["n1"]);
        if let Some(rival) = rival {
            bed.start_on(rival, &["n2"]);
        }

        let policy = movable(policy("LowNodeUtilization", low(20, 50)));
        expect(&bed, &policy, &["api"], "anti-affinity");
        settles_on(&bed, "api", &["n2"]);
        expect(&bed, &policy, &[], "0 moved");
        evict_anyway(&bed, &web[0], &on);
    }
}

#[test]
fn packing_evicts_only_under_a_scheduler_that_packs() {
    let bed = cluster([node("n1"), node("n2")]);
    // With CPU alone, the balance score would cancel MostAllocated out and leave a tie.
    bed.apply(pod("filler").cpu("2400m").memory("9Gi").on("n2"));
    let high = movable(policy("HighNodeUtilization", json!({"thresholds": {"cpu": 20}})));
    let web = bed.start_on(app("web", 1).cpu("400m"), &["n1"]);
    expect(&bed, &high, &[], "would put it back (1 node with no higher score)");
    evict_anyway(&bed, &web[0], &["n1"]);

    let scoring =
        json!({"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}});
    let mut config = json!({"profiles": [{"schedulerName": "packer", "pluginConfig": [scoring]}]});
    let _packer = bed.start_scheduler(&config);
    config["apiVersion"] = "kubescheduler.config.k8s.io/v1".into();
    config["kind"] = "KubeSchedulerConfiguration".into();
    let flag =
        format!("--scheduler-config {}", bed.file("packer.json", config.to_string()).display());
    bed.scale("deployment", "web", 0);
    bed.wait_ready("web", 0);
    bed.start_on(app("packed", 1).cpu("400m").scheduler("packer"), &["n1"]);
    expect_with(&bed, &high, &flag, &["packed"], "n1 -> n2");
    settles_on(&bed, "packed", &["n2"]);
}

#[test]
fn a_pod_stays_on_the_only_node_with_room_and_evict_false_gets_a_warning() {
    let bed = cluster([node("n1"), node("n2")]);
    bed.apply_all([
        pod("big").memory("12850Mi").on("n1"),
        pod("bigger").memory("16284Mi").on("n2"),
    ]);
    let dns = app("dns", 1)
        .memory("256Mi")
        .pod_annotation("descheduler.alpha.kubernetes.io/evict", "false");
    let dns = bed.start_on(dns, &["n1"]);
    let policy =
        policy("HighNodeUtilization", json!({"thresholds": {"memory": 90}, "minReplicas": 1}));
    expect(&bed, &policy, &[], "1 node with insufficient memory");
    expect(&bed, &policy, &[], "neither forces nor prevents an eviction");
    evict_anyway(&bed, &dns[0], &["n1"]);
}

/// Runs `check` while n3 is full, tainted and cordoned in turn, and leaves it usable.
fn while_n3_is_unusable(bed: &Testbed, cpu: &str, check: impl Fn(&str)) {
    bed.taint("n3", "closed:NoSchedule");
    check("untolerated taint");
    bed.patch("node", "n3", json!({"spec": {"taints": null, "unschedulable": true}}));
    check("a cordon");
    fill(bed, "n3", cpu);
    bed.uncordon("n3");
    check("insufficient cpu");
    let filler = bed.get("pod", "filler-n3");
    bed.delete("pod", &filler);
    bed.wait_gone("pod", &filler);
}

#[test]
fn a_pod_waits_for_its_preferred_pool_and_then_moves_once() {
    let bed = cluster(
        [("n1", "regular"), ("n2", "regular"), ("n3", "spot")]
            .map(|(name, pool)| node(name).label("pool", pool)),
    );
    bed.start_on(app("web", 1).cpu("500m").prefers_node("pool", &["spot"], 100), &["n1"]);
    let policy = movable(policy(NODE_AFFINITY, json!({"nodeAffinityType": [PREFERRED]})));
    while_n3_is_unusable(&bed, "3900m", |obstacle| expect(&bed, &policy, &[], obstacle));

    expect(&bed, &policy, &["web"], "n1 -> n3");
    settles_on(&bed, "web", &["n3"]);
    expect(&bed, &policy, &[], "0 moved, 0 stayed");
}

#[test]
fn a_full_or_cordoned_node_is_no_target_for_duplicates() {
    let bed = cluster([node("n1"), node("n2").cordoned()]);
    let web = bed.start_on(app("web", 2).cpu("1"), &["n1", "n1"]);
    let plain = policy(DUPLICATES, json!({}));
    expect(&bed, &plain, &[], "0 moved");
    fill(&bed, "n2", "3500m");
    bed.uncordon("n2");
    expect(&bed, &plain, &[], "insufficient cpu");
    expect(&bed, movable(plain), &[], "insufficient cpu");
    evict_anyway(&bed, &web[0], &["n1", "n1"]);
}

#[test]
fn a_duplicate_stays_where_a_score_outweighs_spreading() {
    let bed = cluster([node("n1").label("disk", "fast"), node("n2")]);
    let web = bed.start_on(app("web", 2).prefers_node("disk", &["fast"], 100), &["n1", "n1"]);
    expect(&bed, movable(policy(DUPLICATES, json!({}))), &[], "would put it back");
    evict_anyway(&bed, &web[0], &["n1", "n1"]);
}

#[test]
fn control_plane_nodes_do_not_lower_the_even_share() {
    let bed = cluster([
        node("n1"),
        node("n2"),
        node("n3").taint("node-role.kubernetes.io/control-plane:NoSchedule"),
    ]);
    bed.start_on(app("web", 6), &["n1", "n1", "n1", "n2", "n2", "n2"]);
    expect(&bed, policy(DUPLICATES, json!({})), &[], "0 moved, 0 stayed");
}

#[test]
fn spread_does_not_aim_at_a_zone_that_cannot_take_the_pod() {
    let bed = cluster([node("n1").zone("a"), node("n2").zone("b"), node("n3").zone("c")]);
    bed.start_on(app("web", 4).soft_spread(ZONE, 1), &["n1", "n1", "n2", "n2"]);
    let policy = policy(SPREAD, json!({"constraints": ["DoNotSchedule", "ScheduleAnyway"]}));
    while_n3_is_unusable(&bed, "3950m", |obstacle| expect(&bed, &policy, &[], obstacle));

    expect(&bed, &policy, &["web"], "-> n3");
    bed.wait_ready("web", 4);
    assert_eq!(bed.nodes_of("web")[3], "n3");
    expect(&bed, &policy, &[], "0 moved, 0 stayed");
}

#[test]
fn pods_under_a_neighbour_s_constraint_are_counted_but_never_evicted() {
    let bed = cluster([node("n1"), node("n2")]);
    let by_team = json!([{
        "maxSkew": 1,
        "topologyKey": HOSTNAME,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"team": "x"}},
    }]);
    let member = |name| {
        app(name, 1).pod_label("team", "x").pod_spec(json!({"topologySpreadConstraints": by_team}))
    };
    bed.start_on(member("web"), &["n2"]);
    bed.start_on(job("batch", 4).pod_label("team", "x"), &["n1"; 4]);
    let policy = movable(policy(SPREAD, json!({})));
    expect(&bed, &policy, &[], "0 moved, 0 stayed");

    bed.start_on(member("api"), &["n1"]);
    expect(&bed, &policy, &["api"], "has 5 of its pods");
    settles_on(&bed, "api", &["n2"]);
}

#[test]
fn a_pod_on_a_local_volume_is_not_restarted_in_place() {
    let bed = cluster([node("n1"), node("n2")]);
    fill(&bed, "n1", "2");
    bed.apply_all(volume("disk").reachable_from(HOSTNAME, &["n1"]).claimed_by("data"));
    let db = bed.start(statefulset("db", 1).cpu("500m").mounts("data"));
    expect(
        &bed,
        movable(policy("LowNodeUtilization", low(20, 50))),
        &[],
        "no access to the volume",
    );
    evict_anyway(&bed, &db[0], &["n1"]);
}

#[test]
fn measured_load_moves_no_pod_that_requests_would_bring_back() {
    let bed = cluster([node("n1"), node("n2")]);
    fill(&bed, "n2", "2800m");
    let requests = |workload: Object| workload.cpu("400m").memory("1600Mi");
    let web = bed.start_on(requests(app("web", 1)), &["n1"]);
    let api = bed.start_on(requests(app("api", 1)).prefers_node(HOSTNAME, &["n2"], 100), &["n1"]);
    define_metrics_api(&bed);
    let metrics = |kind, name: &str| object("metrics.k8s.io/v1beta1", kind, name);
    for (node, cpu) in [("n1", "3600m"), ("n2", "400m")] {
        bed.apply(metrics("NodeMetrics", node).set("/usage", json!({"cpu": cpu, "memory": "1Gi"})));
    }
    for pod in [&web[0], &api[0]] {
        let containers = json!([{"usage": {"cpu": "500m", "memory": "1Mi"}}]);
        bed.apply(metrics("PodMetrics", &pod.full_name()).set("/containers", containers));
    }

    let mut args = low(20, 50);
    args["metricsUtilization"] = json!({"source": "KubernetesMetrics"});
    expect(&bed, movable(policy("LowNodeUtilization", args)), &["api"], "would put it back");
    settles_on(&bed, "api", &["n2"]);
    evict_anyway(&bed, &web[0], &["n1"]);
}

#[test]
fn an_overloaded_node_loses_free_pods_and_never_its_pinned_one_and_then_all_is_quiet() {
    let bed = cluster([node("n1"), node("n2"), node("n3")]);
    let pinned = bed.start(app("anchored", 2).cpu("300m").node_selector(HOSTNAME, "n1"));
    for name in ["api", "shop", "web"] {
        bed.start_on(app(name, 2).cpu("400m"), &["n1", "n1"]);
    }
    let policy = policy("LowNodeUtilization", low(20, 50));
    expect(&bed, &policy, &["api", "shop", "web"], "3 moved");
    for name in ["api", "shop", "web"] {
        bed.wait_ready(name, 2);
        assert_ne!(bed.nodes_of(name), ["n1", "n1"]);
    }
    expect(&bed, &policy, &[], "no node is above its target");
    assert!(bed.pods("anchored").iter().map(Value::uid).eq(pinned.iter().map(Value::uid)));
}

#[test]
fn pods_still_move_where_the_scheduler_scores_only_a_sample_of_the_nodes() {
    // Any hundred of these nodes include one of the last twelve.
    let pool = |index| if index < 98 { "plain" } else { "spot" };
    let bed = cluster((0..110).map(|index| node(&format!("n{index}")).label("pool", pool(index))));
    bed.start_on(app("batch", 2).prefers_node("pool", &["spot"], 100), &["n1", "n2"]);
    bed.start_on(app("web", 2).cpu("1500m"), &["n0", "n0"]);
    let policy = policy(NODE_AFFINITY, json!({"nodeAffinityType": [PREFERRED]}))
        .and("LowNodeUtilization", low(20, 50));
    expect(&bed, &policy, &["batch", "web"], "the best of a sample");

    let nodes =
        |app| Vec::from_iter(bed.wait_ready(app, 2).iter().map(|pod| bed.get("node", pod.node())));
    assert_eq!(nodes("batch").iter().filter(|node| node.label("pool") == "spot").count(), 1);
    assert_eq!(nodes("web").iter().filter(|node| node.name() == "n0").count(), 1);
}
