//! SameNode and NoNode, with the real scheduler as the judge.

use super::*;

/// One Ready pod on `a` of each of three workloads, which nothing else on `b` would take.
fn pinned_pods(bed: &Testbed) -> [(Value, &'static str); 3] {
    bed.apply_all([node("a").zone("east"), node("b").zone("west")]);
    bed.apply_all(volume("disk").reachable_from(ZONE, &["east"]).claimed_by("data"));
    let first = |workload: Object, nodes: &[&str]| bed.start_on(workload, nodes).remove(0);
    let lone = statefulset("zonal", 1).mounts("data").annotation("evictwise.io/min-replicas", "1");
    [
        (
            first(deployment("apart", 2).anti_affinity("apart", HOSTNAME), &["a", "b"]),
            "anti-affinity",
        ),
        (first(lone, &["a"]), "the volume of claim data"),
        (first(deployment("port", 2).host_port(8080), &["a", "b"]), "host port"),
    ]
}

#[test]
fn pinned_pods_are_refused_and_do_come_back_when_forced() {
    let bed = Testbed::lease();
    let pinned = pinned_pods(&bed);
    let _guard = Guard::with().config("exempt: {users: [bob]}").start(&bed);

    for (pod, obstacle) in &pinned {
        let reply = bed.evict(pod);
        assert_refused(&reply, "SameNode");
        assert!(reply.message().contains(obstacle), "{}", reply.message());
    }
    for (pod, _) in &pinned {
        assert_evicted(&bed.user("bob").evict(pod));
    }
    for (old, _) in &pinned {
        bed.wait_pods(old.label("app"), "back on a", |pods| {
            pods.iter().any(|new| new.node() == "a" && new.uid() != old.uid())
        });
    }
}

#[test]
fn pinned_pods_pass_once_their_node_is_leaving() {
    let bed = Testbed::lease();
    let pinned = pinned_pods(&bed);
    // It would return even to a leaving node, so only the exemption lets it go.
    let stubborn = deployment("stubborn", 2)
        .node_selector(HOSTNAME, "a")
        .pod_spec(json!({"tolerations": [{"operator": "Exists"}]}));
    let stubborn = bed.start(stubborn).remove(0);
    let pods: Vec<&Value> = pinned.iter().map(|(pod, _)| pod).chain([&stubborn]).collect();
    let _guard = Guard::start(&bed);
    let expect = |cause| pods.iter().for_each(|pod| drop(wait_for_answer(&bed, pod, cause)));

    expect("SameNode");
    bed.cordon("a");
    expect("");
    bed.uncordon("a");
    expect("SameNode");
    bed.taint("a", "ToBeDeletedByClusterAutoscaler=1700000000:NoSchedule");
    expect("");

    for (pod, _) in &pinned {
        let reply = bed.evict(pod);
        assert_evicted(&reply);
        assert!(reply.warnings().concat().contains("NoNode: The replacement"), "{reply:?}");
    }
    assert_evicted(&bed.evict(&stubborn));
}

#[test]
fn restarts_pass_and_a_persistent_caller_gets_through_but_a_rebalancer_never() {
    let bed = two_nodes();
    let pods = bed.start(deployment("web", 2).node_selector(HOSTNAME, "a"));
    let lone = &bed.start(statefulset("db", 1))[0];
    let _guard = Guard::with().config("holds: {sameNode: 1s}").start(&bed);
    let descheduler = |pod, strategy: &str, dry_run: &[&str]| {
        let reason = format!("triggered by default/{strategy}: ");
        let annotations = json!({"requested-by": "sigs.k8s.io/descheduler", "reason": reason});
        bed.evict_with(
            pod,
            json!({"metadata": {"annotations": annotations}, "deleteOptions": {"dryRun": dry_run}}),
        )
    };

    assert_evicted(
        &bed.user("system:serviceaccount:kube-system:vpa-updater").evict_dry_run(&pods[0]),
    );
    assert_evicted(&descheduler(&pods[0], "PodLifeTime", &["All"]));
    let own_word = json!({"annotations": {"evictwise.io/same-node": "allow"}});
    let dry_run = json!({"metadata": own_word, "deleteOptions": {"dryRun": ["All"]}});
    assert_evicted(&bed.evict_with(&pods[0], dry_run));
    assert_refused(&descheduler(lone, "PodLifeTime", &[]), "MinReplicas");

    assert_refused(&bed.evict(&pods[0]), "SameNode");
    let reply = wait_for_answer(&bed, &pods[0], "");
    assert!(reply.warnings().concat().contains("SameNode is waived"), "{reply:?}");
    assert_refused(&descheduler(&pods[0], "LowNodeUtilization", &[]), "SameNode");
    assert_evicted(&bed.evict(&pods[0]));
}

#[test]
fn no_node_can_be_set_to_refuse() {
    let bed = two_nodes();
    let pods = bed.start_on(deployment("web", 2).cpu("3"), &["a", "b"]);
    bed.cordon("a");
    let _guard = Guard::with().config("defaults: {noNode: deny}").start(&bed);

    let reply = bed.evict(&pods[0]);
    assert_refused(&reply, "NoNode");
    assert!(
        reply.message().contains("1 node with a cordon, 1 node with insufficient cpu"),
        "{reply:?}"
    );

    bed.add_nodes(&["c"]);
    evict_when_allowed(&bed, &pods[0]);
    bed.wait_pods("web", "on c", |pods| pods.iter().any(|pod| pod.node() == "c"));
}
