//! Changes to a Deployment or a node in mid-surge.

use super::*;

fn web() -> Object {
    deployment("web", 1)
}

fn wait_for_no_pods(bed: &Testbed) {
    bed.wait_pods("web", "gone", <[Value]>::is_empty);
}

fn recreate() -> Value {
    json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}})
}

#[test]
fn scaling_to_zero_takes_the_released_pod_along_despite_a_budget() {
    let surge = stalled(web());
    surge.bed.apply(budget("web").min_available(1));
    surge.bed.wait_object("pdb", "web", |budget| budget["status"]["currentHealthy"] == 1);

    surge.bed.scale("deployment", "web", 0);

    wait_for_no_pods(&surge.bed);
    assert!(wait_for_event(&surge.bed, "web", "SurgeCancelled").contains("wants no such pod"));
}

/// An autoscaler finds pods by the scale subresource's selector, and so counts both.
#[test]
fn an_autoscaler_that_sees_two_pods_and_scales_up_gets_exactly_what_it_asks_for() {
    let Stalled { bed, old, ready, stall, guard: _guard, .. } = stalled(web());
    let path = format!("{}/scale", bed.path("deployment", "web"));
    let scale = bed.request("GET", &path, None).success();
    assert_eq!(bed.list_labelled("pods", scale["status"]["selector"].as_str().unwrap()).len(), 2);

    bed.kubectl("scale deployment web --replicas 2").success();
    bed.wait_pods("web", "three", |pods| pods.len() == 3);
    stall.release();

    bed.wait_gone("pod", &old);
    assert!(!bed.wait_ready("web", 2).iter().any(is_released));
    assert_eq!(ready.lowest(), 1);
}

#[test]
fn a_good_rollout_takes_the_surge_over() {
    let Stalled { bed, old, new, ready, stall, guard: _guard } = stalled(web());
    let _never = bed.kubelet().keep_unready(named(&new));
    stall.release();

    bed.patch("deployment", "web", new_image("second"));

    assert_eq!(wait_replaced(&bed, &old)["spec"]["containers"][0]["image"], "second");
    assert_eq!(ready.lowest(), 1);
}

#[test]
fn a_bad_rollout_that_keeps_the_old_replica_set_gets_the_old_pod_back() {
    let Stalled { bed, old, new, ready, stall: _stall, guard: _guard } = stalled(web());
    bed.patch("deployment", "web", new_image("broken"));
    bed.wait_pods("web", "three", |pods| pods.len() == 3);

    pass_deadline(&bed, &old);

    bed.wait_gone("pod", &new);
    bed.wait_object("pod", &old, |pod| pod["metadata"]["labels"] == old["metadata"]["labels"]);
    assert_eq!(ready.history(), [1]);
}

#[test]
fn deleting_the_deployment_leaves_no_pod() {
    for cascade in ["background", "foreground"] {
        let surge = stalled(web());
        surge.bed.kubectl(&format!("delete deployment web --cascade={cascade}")).success();
        wait_for_no_pods(&surge.bed);
        wait_for_metric(&surge.guard, r#"surges_total{result="cancelled"}"#, 1);
    }
}

#[test]
fn deleting_the_deployment_without_its_pods_returns_the_pod_to_the_replica_set() {
    let surge = stalled(web());
    surge.bed.kubectl("delete deployment web --cascade=orphan").success();
    wait_given_back(&surge.bed, &surge.old);
    assert_eq!(surge.ready.history(), [1]);
}

#[test]
fn deleting_the_replica_set_only_delays_the_surge() {
    let Stalled { bed, old, new, ready, stall, guard: _guard } = stalled(web());
    bed.delete("replicaset", old["metadata"]["ownerReferences"][0]["name"].as_str().unwrap());
    bed.wait_gone("pod", &new);
    stall.release();
    wait_replaced(&bed, &old);
    assert_eq!(ready.lowest(), 1);
}

#[test]
fn a_switch_to_recreate_withdraws_the_second_copy() {
    let surge = stalled(web());
    surge.bed.patch("deployment", "web", recreate());
    wait_given_back(&surge.bed, &surge.old);
    assert_eq!(surge.ready.history(), [1]);
    wait_for_obstacle(&surge.bed, &surge.old, "strategy is Recreate");
}

#[test]
fn a_rollout_by_recreate_stops_the_old_version() {
    let surge = stalled(web());
    surge.bed.patch(
        "deployment",
        "web",
        Object::from(recreate()).merge(new_image("second")).json(),
    );
    let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == "second";
    surge.bed.wait_pods(
        "web",
        "the new version alone",
        |pods| matches!(pods, [pod] if is_new(pod)),
    );
}

/// A node autoscaler gives up after two minutes, and a slow start must still get its move.
#[test]
fn a_surge_outlives_an_uncordon() {
    let Stalled { bed, old, ready, stall, guard: _guard, .. } = stalled(web());
    bed.uncordon("a");
    stall.release();
    assert_eq!(wait_replaced(&bed, &old).node(), "b");
    assert_eq!(ready.history(), [1, 2, 1]);
}

#[test]
fn evicting_the_replacement_keeps_the_old_pod_until_the_next_one_is_ready() {
    let Stalled { bed, old, new, ready, stall, guard: _guard } = stalled(web());
    evict_when_allowed(&bed, &new);
    stall.release();
    assert_ne!(wait_replaced(&bed, &old).uid(), new.uid());
    assert_eq!(ready.lowest(), 1);
}
