//! Single moves start slowly, and a run follows them to their end.

use super::*;

/// Twelve workloads each have a replica on the overused node `a`, and node `c` is empty.
fn overused() -> (Testbed, Vec<Value>, PolicyFile) {
    let bed = Testbed::lease();
    bed.apply_all([
        node("a").allocatable("cpu", "1300m"),
        node("b"),
        node("c").allocatable("cpu", "64"),
    ]);
    let apps = Vec::from_iter((0..12).map(|index| format!("app{index}")));
    for app in &apps {
        bed.apply_on(deployment(app, 2).cpu("100m"), &["a", "b"]);
    }
    let mut pods = Vec::from_iter(apps.iter().flat_map(|app| bed.wait_ready(app, 2)));
    pods.retain(|pod| pod.node() == "a");
    let args = json!({"thresholds": {"cpu": 5}, "targetThresholds": {"cpu": 35}});
    (bed, pods, policy("LowNodeUtilization", args))
}

#[test]
fn while_no_replacement_turns_ready_only_three_workloads_lose_a_replica_however_often_it_restarts()
{
    let (bed, pods, policy) = overused();
    let registry = bed.kubelet().keep_unready(on_node("c"));

    for _ in 0..2 {
        let descheduler = Descheduler::start(&bed, &policy, "--descheduling-interval=200ms");
        descheduler.wait_for_log("further moves wait");
        descheduler.wait_cycles(5);
        assert_eq!(gone(&bed, &pods), 3, "{}", descheduler.log());
        bed.wait_object("lease", "evictwise-descheduler-outcomes", |lease| {
            lease.to_string().contains("unreadyReplacements")
        });
    }
    registry.release();
    deschedule(&bed, &policy, "");
    assert_eq!(gone(&bed, &pods), 8);
}

#[test]
fn a_single_run_makes_all_the_moves_that_its_limits_allow() {
    let (bed, pods, policy) = overused();
    let log = deschedule(&bed, policy.set("maxNoOfPodsToEvictPerNode", 5), "");
    assert_eq!(gone(&bed, &pods), 5, "{log}");
    assert!(log.matches("cycle finished").count() > 1, "{log}");
}

#[test]
fn a_node_whose_samples_lag_behind_its_moves_is_not_relieved_again() {
    let (bed, pods, _) = overused();
    define_metrics_api(&bed);
    let metrics = |kind, name: &str| object("metrics.k8s.io/v1beta1", kind, name);
    let usage = |cpu| json!({"cpu": cpu, "memory": "0"});
    for (node, cpu) in [("a", "1200m"), ("b", "1200m"), ("c", "0")] {
        bed.apply(metrics("NodeMetrics", node).set("/usage", usage(cpu)));
    }
    for pod in &pods {
        let containers = json!([{"usage": usage("100m")}]);
        bed.apply(metrics("PodMetrics", &pod.full_name()).set("/containers", containers));
    }
    let source = json!({"source": "KubernetesMetrics"});
    let args = json!({"thresholds": {"cpu": 5}, "targetThresholds": {"cpu": 55}, "metricsUtilization": source});
    let log = deschedule(&bed, policy("LowNodeUtilization", args), "");
    assert_eq!(gone(&bed, &pods), 5, "{log}");
}

#[test]
fn a_limit_is_reported_once_for_each_node_whichever_follow_up_meets_it() {
    let bed = Testbed::lease();
    let nodes = ["a", "b", "c", "d", "e"];
    bed.add_nodes(&nodes);
    for node in nodes {
        bed.start_on(deployment(&format!("on-{node}"), 2), &[node, node]);
        bed.taint(node, "old:NoSchedule");
    }
    bed.add_nodes(&["new"]);
    bed.sync_scheduler();
    let policy = policy("RemovePodsViolatingNodeTaints", json!({}))
        .set("maxNoOfPodsToEvictPerNode", 1)
        .set("evictionFailureEventNotification", true);
    let log = deschedule(&bed, policy, "");
    let events = bed.list("events");
    let count = |reason: &str| events.iter().filter(|event| event["reason"] == reason).count();
    assert_eq!((count("RemovePodsViolatingNodeTaints"), count("EvictionFailed")), (5, 5), "{log}");
}
