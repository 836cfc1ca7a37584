//! What marks, nominations and groups must never do to a live cluster.

use super::*;

/// Two lone StatefulSet pods and an agent fill node `a`, and nodes `b` and `c` are freed.
fn packed() -> Testbed {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b", "c"]);
    bed.apply(daemonset("agent"));
    for name in ["db", "cache"] {
        bed.start_on(statefulset(name, 1).cpu("2"), &["a"]);
    }
    wait_at_rest(&bed, 5);
    deschedule(&bed, consolidate(), "");
    assert_eq!(marked_nodes(&bed), ["b", "c"]);
    bed.sync_scheduler();
    bed
}

#[test]
fn a_pod_of_a_high_priority_uses_a_freed_node_and_preempts_nobody() {
    let bed = packed();
    let ready = ["db", "cache"].map(|app| bed.watch_ready(app));
    bed.apply(priority_class("urgent", 1000));
    bed.start(deployment("urgent", 1).cpu("3").priority_class("urgent"));
    assert!(ready.iter().all(|gauge| gauge.lowest() == 1));
}

#[test]
fn with_nothing_running_a_new_pod_uses_a_freed_node() {
    let pods = packed().start(deployment("plain", 1).cpu("3"));
    assert_ne!(pods[0].node(), "a");
}

#[test]
fn a_daemonset_s_update_reaches_freed_nodes() {
    let bed = packed();
    bed.kubectl("set image daemonset/agent main=app:2").success();
    bed.kubectl("rollout status daemonset/agent").success();
    assert_eq!(bed.nodes_of("agent"), ["a", "b", "c"]);
}

#[test]
fn the_guard_softens_the_hard_marks_of_release_0_1() {
    let bed = Testbed::lease();
    let hard = format!("{MARKS}consolidate=v1.4102444800:NoSchedule");
    bed.apply(
        node("a")
            .taint(&hard)
            .annotation("evictwise.io/destinations", r#"{"version":1,"nodes":{}}"#),
    );
    let _guard = Guard::start(&bed);
    let node =
        bed.wait_object("node", "a", |it| it["spec"]["taints"][0]["effect"] == "PreferNoSchedule");
    assert!(node["metadata"]["annotations"]["evictwise.io/destinations"].is_null());
}

#[test]
fn while_no_replacement_turns_ready_only_three_workloads_lose_a_replica() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b", "c"]);
    for node in ["b", "c"] {
        bed.apply(pod(&format!("fixed-{node}")).cpu("100m").on(node));
    }
    for index in 0..8 {
        bed.apply_on(deployment(&format!("app{index}"), 2).cpu("100m"), &["a", "b"]);
    }
    let old = Vec::from_iter(wait_at_rest(&bed, 18).iter().map(|pod| pod.uid().to_owned()));
    let registry = bed.kubelet().keep_unready(move |pod| !old.iter().any(|uid| uid == pod.uid()));

    let descheduler = Descheduler::start(&bed, consolidate(), "--descheduling-interval=200ms");
    descheduler.wait_for_log(" evicted pod=");
    descheduler.wait_cycles(5);
    assert_eq!(moves_in(&descheduler.stderr()), 3, "{}", descheduler.log());
    let mut status = bed.command(env!("CARGO_BIN_EXE_evictwise"));
    let status = run(status.args(["status", "--no-guard"])).text();
    assert!(status.contains("free a") && status.contains("0 of 8 done, 3 in flight"), "{status}");

    registry.release();
    wait_until("the node to be freed", || bed.list("pods").iter().all(|pod| pod.node() != "a"));
}

#[test]
fn no_node_is_freed_between_two_drains_of_an_upgrade() {
    let bed = Testbed::lease();
    bed.add_nodes(&["new", "old-1", "old-2"]);
    bed.apply(pod("fixed").cpu("100m").on("old-2"));
    bed.start_on(deployment("web", 2).cpu("100m"), &["new", "new"]);
    bed.cordon("old-1");
    let is_waiting = || deschedule(&bed, consolidate(), "").contains("it waits for calm");
    assert!(is_waiting());
    bed.delete("node", "old-1");
    assert!(is_waiting());
    assert_eq!(bed.nodes_of("web"), ["new", "new"]);
}

#[test]
fn our_nomination_is_taken_back_from_a_pod_that_never_preempts_and_another_s_is_left() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a"]);
    bed.apply(priority_class("patient", 10).set("/preemptionPolicy", "Never"));
    for (name, manager) in [("foreign", "other"), ("steered", "evictwise")] {
        let pod = bed.apply(pod(name).cpu("5").priority_class("patient"));
        bed.wait_object("pod", &pod, Value::is_unschedulable);
        let path = format!("{}/status?fieldManager={manager}", bed.path("pod", &pod));
        bed.request("PATCH", &path, Some(&json!({"status": {"nominatedNodeName": "a"}}))).success();
    }
    let _guard = Guard::start(&bed);
    bed.wait_object("pod", "steered", |pod| pod["status"]["nominatedNodeName"].is_null());
    assert_eq!(bed.get("pod", "foreign")["status"]["nominatedNodeName"], "a");
}

#[test]
fn a_node_is_kept_from_karpenter_while_its_pods_stop_and_for_good_once_a_user_asks_for_that() {
    const KEY: &str = "karpenter.sh/do-not-disrupt";
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b", "c"]);
    bed.start_on(deployment("web", 2).cpu("1500m"), &["a", "b"]);
    let large = bed.apply(pod("large").cpu("3").node_selector(HOSTNAME, "a"));
    bed.wait_object("pod", &large, Value::is_unschedulable);
    let stopping = bed.kubelet().hold_terminating(on_node("a"));

    let make_room = policy("MakeRoom", json!({"pendingFor": "0s"}));
    let descheduler = Descheduler::start(&bed, make_room, "--descheduling-interval=200ms");
    wait_until("both replicas to be Ready on other nodes", || {
        bed.pods("web").iter().filter(|pod| pod.is_ready() && pod.node() != "a").count() == 2
    });
    descheduler.wait_cycles(3);
    assert_eq!(bed.get("node", "a")["metadata"]["annotations"][KEY], "true");
    let own =
        bed.file("node.json", object("v1", "Node", "a").annotation(KEY, "true").json().to_string());
    bed.kubectl(&format!("apply --server-side -f {}", own.display())).success();

    stopping.release();
    bed.wait_object("pod", &large, Value::is_ready);
    let node = bed.wait_object("node", "a", |node| !is_marked(node));
    assert_eq!(node["metadata"]["annotations"][KEY], "true");
}

#[test]
fn a_primary_s_budget_keeps_only_the_primary() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b", "c", "d", "e"]);
    for node in ["d", "e"] {
        bed.apply(pod(&format!("fixed-{node}")).cpu("100m").on(node));
    }
    bed.start_on(statefulset("pg", 3).cpu("100m"), &["a", "b", "c"]);
    bed.patch("pod", "pg-0", json!({"metadata": {"labels": {"role": "primary"}}}));
    let primary = json!({"matchLabels": {"role": "primary"}});
    bed.apply(budget("primary").min_available(1).set("/spec/selector", primary));
    bed.wait_object("pdb", "primary", |budget| budget["status"]["currentHealthy"] == 1);

    let log = deschedule(&bed, consolidate(), "");
    assert_eq!(marked_nodes(&bed), ["b", "c"], "{log}");
    assert!(log.contains("a stays for default/pg-0: it would violate"), "{log}");
    assert!(bed.nodes_of("pg").iter().all(|node| node != "b" && node != "c"));
}
