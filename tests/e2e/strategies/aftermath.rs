//! Evictions after which the pod's controller makes no replacement.

use super::*;

#[test]
fn an_ordered_set_recreates_no_pod_until_the_lower_ones_are_ready() {
    let bed = cluster([node("n1"), node("n2")]);
    bed.start_on(statefulset("db", 3), &["n2", "n2", "n1"]);
    let sick = bed.kubelet().keep_unready(named("db-0"));
    let wait_status = |pods: u32, ready: u32| {
        wait_until("the StatefulSet's status", || {
            let status = &bed.get("statefulset", "db")["status"];
            status["replicas"] == pods && status["readyReplicas"] == ready
        });
    };
    wait_status(3, 2);
    bed.taint("n1", "broken:NoSchedule");
    let policy = policy(TAINTS, json!({"maxUnavailable": 2}));
    expect(&bed, &policy, &[], "until db-0 is Ready");

    // The controller writes this status at the end of the pass that would have created the pod.
    assert_eq!(bed.evict("db-2").status, 201);
    wait_status(2, 1);
    assert!(bed.try_get("pod", "db-2").is_none());
    sick.release();
    settles_on(&bed, "db", &["n2"; 3]);
}

#[test]
fn a_job_without_retries_keeps_its_pod_unless_it_ignores_disruptions() {
    let bed = cluster([node("n1")]);
    let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
    let once = |name| job(name, 1).set("/spec/backoffLimit", 0);
    let strict = bed.start(once("strict"));
    bed.start(once("lenient").set("/spec/podFailurePolicy/rules", json!([rule])));
    bed.add_nodes(&["n2"]);
    bed.taint("n1", "broken:NoSchedule");

    // A real kubelet reports the pod that it has stopped as Failed, which this Job waits for.
    let stopping = bed.kubelet().hold_terminating(of_app("lenient"));
    let old = bed.pods("lenient").remove(0);
    expect(&bed, movable(policy(TAINTS, json!({}))), &["lenient"], "no retries left");
    bed.patch_status("pod", &old, json!({"phase": "Failed"}));
    stopping.release();
    settles_on(&bed, "lenient", &["n2"]);

    assert_eq!(bed.evict(&strict[0]).status, 201);
    wait_until("the Job to fail", || bed.get("job", "strict").condition("Failed") == "True");
    assert!(bed.pods("strict").is_empty());
}

#[test]
fn an_index_s_pod_moves_only_while_the_index_has_retries() {
    let bed = cluster([node("n1")]);
    let indexed = json!({"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 1});
    let first = bed.start(job("batch", 1).merge(json!({"spec": indexed}))).remove(0);
    let policy = movable(policy(TAINTS, json!({})));
    bed.add_nodes(&["n2", "n3"]);
    bed.cordon("n3");
    bed.taint("n1", "broken:NoSchedule");
    expect(&bed, &policy, &["batch"], "evicted");
    let second = bed.wait_ready("batch", 1).remove(0);
    assert_ne!(second.uid(), first.uid());

    bed.uncordon("n3");
    bed.taint("n2", "broken:NoSchedule");
    expect(&bed, &policy, &[], "no retries left");
    assert_eq!(bed.evict(&second).status, 201);
    wait_until("the Job to fail", || bed.get("job", "batch").condition("Failed") == "True");
}
