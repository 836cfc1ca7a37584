//! Evictions that go wrong although the scheduler has a node for the replacement.

use super::*;

fn sharing(disk: Object) -> World {
    let [disk, claim] = disk.claimed_by("data");
    tainted().with(disk).with(claim).run(app("web").mounts("data"), "a a")
}

#[test]
fn a_pod_stays_with_the_other_user_of_its_single_node_volume() {
    let world = sharing(volume("disk"));
    assert_eq!(world.moves(), NOTHING);
    let why = world.why("web-0");
    assert_eq!(why.code(), "SharedClaim");
    assert!(why.to_string().contains("claim data while web-1"), "{why}");

    let finished = world.clone().edit("Pod", "web-1", |pod| pod.set("/status/phase", "Failed"));
    assert_eq!(finished.edit("Pod", "web-0", |pod| pod.running(false)).moves()[0], "web-0>b");
    assert_eq!(world.strategy(TAINTS, "fitChecks: {disabled: [volumes]}").moves(), ["web-0>b"]);
    assert_eq!(sharing(volume("disk").access_mode("ReadWriteMany")).moves(), ["web-0>b"]);
}

#[test]
fn a_volume_that_is_not_attached_ties_no_pod_to_its_node() {
    let with_source = |source: Value| sharing(volume("disk").merge(json!({"spec": source})));
    let of_driver = |attaches: bool| {
        let driver = object("storage.k8s.io/v1", "CSIDriver", "files.example");
        with_source(json!({"csi": {"driver": "files.example", "volumeHandle": "1"}}))
            .with(driver.set("/spec/attachRequired", attaches).json())
    };
    assert_eq!(with_source(json!({"nfs": {"server": "nas", "path": "/"}})).moves(), ["web-0>b"]);
    assert_eq!(of_driver(false).moves(), ["web-0>b"]);
    assert_eq!(of_driver(true).moves(), NOTHING);
}

#[test]
fn a_pod_that_shares_a_single_node_volume_restarts_only_if_it_must_come_back() {
    let restarting = |disk| {
        sharing(disk)
            .edit("Node", "a", |node| node.set("/spec/taints", json!([])))
            .strategy(LIFETIME, "maxPodLifeTimeSeconds: 60")
    };
    assert_eq!(restarting(volume("disk")).why("web-0").code(), "SharedClaim");
    assert_eq!(restarting(volume("disk").reachable_from(HOSTNAME, &["a"])).moves(), ["web-0>a"]);
}

#[test]
fn a_pod_of_an_ordered_set_stays_while_a_lower_one_is_missing_or_not_ready() {
    let set = |db: Object| tainted().run(db, "b b a").evictor("minReplicas: 1, maxUnavailable: 3");
    let sicken = |world: World, pod| world.edit("Pod", pod, |pod| pod.running(false));
    let ordered = set(statefulset("db", 3));
    assert_eq!(ordered.moves(), ["db-2>b"]);

    let sick = sicken(ordered.clone(), "db-0");
    assert_eq!(sick.why("db-2").code(), "AwaitsOrdinal");
    let mut short = ordered;
    short.objects.retain(|object| object.name() != "db-1");
    assert!(short.why("db-2").to_string().contains("until db-1 is Ready"));

    let parallel = set(statefulset("db", 3).set("/spec/podManagementPolicy", "Parallel"));
    assert_eq!(sicken(parallel, "db-0").moves(), ["db-2>b"]);
    let from_one = sick.clone().edit("StatefulSet", "db", |db| db.set("/spec/ordinals/start", 1));
    assert_eq!(from_one.moves(), ["db-2>b"]);

    let restarts = sicken(sick, "db-1").strategy(LIFETIME, "maxPodLifeTimeSeconds: 60");
    assert_eq!(restarts.moves(), ["db-0>b", "db-1>b"]);
}

#[test]
fn a_job_s_pods_move_only_as_often_as_it_has_retries() {
    let batch = |spec: Value, failed: u32| {
        tainted()
            .run(job("batch", 3).merge(json!({"spec": spec})), "a a a")
            .edit("Job", "batch", |job| job.set("/status/failed", failed))
            .evictor("minReplicas: 1, maxUnavailable: 3")
    };
    let on_disruption = |limit: u32, action: &str| {
        let rule = json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]});
        json!({"backoffLimit": limit, "podFailurePolicy": {"rules": [rule]}})
    };
    let on_exit = |action: &str, operator: &str, code: u8| {
        let rule =
            json!({"action": action, "onExitCodes": {"operator": operator, "values": [code]}});
        json!({"backoffLimit": 2, "podFailurePolicy": {"rules": [rule]}})
    };
    for (spec, failed, moves) in [
        (json!({"backoffLimit": 0}), 0, 0),
        (json!({"backoffLimit": 3}), 1, 2),
        (json!({}), 5, 1),
        (json!({"backoffLimitPerIndex": 1}), 9, 3),
        (json!({"backoffLimitPerIndex": 0}), 0, 0),
        (on_disruption(0, "Ignore"), 0, 3),
        (on_disruption(1, "Count"), 0, 1),
        (on_disruption(6, "FailJob"), 0, 0),
        (on_disruption(6, "FailIndex"), 0, 0),
        (on_exit("FailJob", "NotIn", 42), 0, 0),
        (on_exit("FailJob", "In", 143), 0, 0),
        (on_exit("FailJob", "In", 42), 0, 2),
        (on_exit("Ignore", "In", 143), 0, 2),
    ] {
        assert_eq!(batch(spec.clone(), failed).settle("batch").0, moves, "{spec}");
    }
    let spent = batch(json!({}), 6);
    assert_eq!(spent.why("batch-0").code(), "FailsJob");
    assert_eq!(spent.strategy(LIFETIME, "maxPodLifeTimeSeconds: 60").moves().len(), 3);
}
