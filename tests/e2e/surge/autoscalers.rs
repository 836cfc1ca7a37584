//! Surges in a node autoscaler's drain. The tests play the autoscaler's part, as the real programs
//! play it in `crate::autoscalers`.

use super::*;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
const RECORD: &str = "evictwise.io/autoscaler-annotations";

fn annotation<'a>(pod: &'a Value, key: &str) -> &'a str {
    pod["metadata"]["annotations"][key].as_str().unwrap_or_default()
}

#[test]
fn karpenter_never_counts_a_released_pod_and_one_that_is_given_back_is_as_it_was() {
    let (bed, mut pods) = lone_pods([deployment("web", 1), deployment("api", 1)]);
    let own = object("v1", "Pod", &pods[1].full_name()).annotation(DO_NOT_DISRUPT, "false");
    let file = bed.file("pod.json", own.json().to_string());
    bed.kubectl(&format!("apply -f {}", file.display())).success();
    pods[1] = bed.get("pod", &pods[1]);
    bed.taint("a", "karpenter.sh/disrupted:NoSchedule");
    let _guard = Guard::start(&bed);

    for old in &pods {
        let _stall = stall_replacements(&bed, old);
        start_surge(&bed, old);
        let released = bed.get("pod", old);
        assert!(is_released(&released));
        assert_eq!(annotation(&released, DO_NOT_DISRUPT), "true");

        replacement_of(&bed, old);
        pass_deadline(&bed, old);
        let back = wait_given_back(&bed, old);
        assert_eq!(annotation(&back, DO_NOT_DISRUPT), annotation(old, DO_NOT_DISRUPT));
    }
}

#[test]
fn cluster_autoscaler_launches_nothing_for_a_released_pod_in_any_of_its_drains() {
    let (bed, [old]) = lone_pods([deployment("web", 1).pod_annotation(SCALE_UP_DELAY, "1m")]);
    let begin_drain = || bed.taint("a", "ToBeDeletedByClusterAutoscaler=1:NoSchedule");
    let is_hidden = |pod: &Value| annotation(pod, SCALE_UP_DELAY) == "876000h";
    begin_drain();
    let mut guard = Guard::start(&bed);
    let _stall = stall_replacements(&bed, &old);

    start_surge(&bed, &old);
    assert!(is_hidden(&bed.get("pod", &old)));

    // It gives the drain up while no guard runs.
    guard.process.kill();
    bed.patch("node", "a", json!({"spec": {"taints": null}}));
    guard.restart();
    bed.wait_object("pod", &old, |pod| annotation(pod, SCALE_UP_DELAY) == "1m");

    begin_drain();
    bed.wait_object("pod", &old, is_hidden);
}

#[test]
fn a_policy_that_forbids_the_annotation_does_not_prevent_the_surge() {
    let (bed, [old]) = lone_pods([deployment("web", 1)]);
    forbid_do_not_disrupt(&bed, &old);
    bed.taint("a", "karpenter.sh/disrupted:NoSchedule");
    let _guard = Guard::start(&bed);

    start_surge(&bed, &old);

    let new = wait_replaced(&bed, &old);
    assert_eq!((new.node(), annotation(&new, RECORD)), ("b", ""));
}

#[test]
fn surges_that_karpenter_can_see_end_before_they_become_a_loop() {
    let (bed, [mut pod]) = lone_pods([deployment("web", 1)]);
    forbid_do_not_disrupt(&bed, &pod);
    let guard = Guard::start(&bed);
    let drain_only = |drained: &str| {
        for node in ["a", "b"] {
            let taint = json!({"key": "karpenter.sh/disrupted", "effect": "NoSchedule"});
            let taints = Vec::from_iter((node == drained).then_some(taint));
            bed.patch("node", node, json!({"spec": {"taints": taints}}));
        }
        bed.sync_scheduler();
    };

    for surges in 1..=3 {
        drain_only(pod.node());
        start_surge(&bed, &pod);
        pod = wait_replaced(&bed, &pod);
        wait_for_metric(&guard, r#"surges_total{result="completed"}"#, surges);
    }
    drain_only(pod.node());
    let reply = bed.evict(&pod);
    assert_eq!(reply.status, 201, "{}", reply.message());

    // Any other drain still gets its surge.
    let pod = wait_replaced(&bed, &pod);
    drain_only("");
    bed.cordon(pod.node());
    start_surge(&bed, &pod);
}

#[test]
fn the_old_pod_stays_while_its_replacement_is_on_a_doomed_node() {
    let (bed, [old]) = lone_pods([deployment("web", 1)]);
    bed.cordon("a");
    let _guard = Guard::start(&bed);
    let stall = stall_replacements(&bed, &old);
    start_surge(&bed, &old);
    let doomed = replacement_of(&bed, &old);
    bed.taint("b", "aws-node-termination-handler/spot-itn:NoSchedule");
    bed.add_nodes(&["c"]);
    bed.sync_scheduler();
    stall.release();
    bed.wait_object("pod", &doomed, Value::is_ready);

    assert_left_released(&bed, &old, "its replacement is Ready, but cannot be counted on yet");
    assert_eq!(bed.evict(&old).cause(), "Surging");

    let ready = bed.watch_ready("web");
    evict_when_allowed(&bed, &doomed);
    bed.wait_gone("pod", &old);
    assert_eq!(wait_replaced(&bed, &old).node(), "c");
    assert_eq!(ready.lowest(), 1);
}

#[test]
fn a_workload_that_is_surged_again_and_again_needs_a_person() {
    let (bed, [mut pod]) = lone_pods([deployment("web", 1)]);
    let guard =
        Guard::with().config("surges: {coolDown: 0s}").arg("--probe-namespace=default").start(&bed);
    let status = || {
        let output =
            run(bed.command(env!("CARGO_BIN_EXE_evictwise")).args(["status", "-o", "json"]));
        serde_json::from_str::<Value>(&output.stdout).unwrap()
    };

    for surges in 1..=5 {
        assert_eq!(guard.metric("evictwise_guard_surge_loops"), 0.0);
        let anywhere = json!({"metadata": {"annotations": {"evictwise.io/same-node": "allow"}}});
        wait_until("a surge", || bed.evict_with(&pod, anywhere.clone()).cause() == "Surging");
        pod = wait_replaced(&bed, &pod);
        wait_for_metric(&guard, r#"surges_total{result="completed"}"#, surges);
    }

    wait_for_metric(&guard, "surge_loops", 1);
    assert!(wait_for_event(&bed, "web", "SurgeLoop").contains("has been surged 5 times"));
    let status = wait_for("the guard to be found", || {
        Some(status()).filter(|status| status["runningGuard"]["needsPerson"] == false)
    });
    assert_eq!(status["surgeLoops"][0]["workload"], "Deployment default/web");
    assert_eq!(status["surgeLoops"][0]["surges"], 5);
    assert_eq!(status["needsPerson"], true);
}
