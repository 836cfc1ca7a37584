//! Killing a kubelet, and killing the guard.

use std::time::Instant;

use super::*;
use crate::install::release::{GUARD, WEBHOOK};
use crate::support::guard::evict_when_allowed;

#[test]
#[ignore = "needs user namespaces"]
fn the_pods_of_a_node_whose_kubelet_is_killed_may_be_evicted() {
    with_containers(|bed| {
        bed.add_nodes(&["a", "b"]);
        // Under Fail, only the guard can let an eviction pass.
        install(bed, json!({"guard": {"webhook": {"failurePolicy": "Fail"}}}));
        let [db, lone, web]: [Vec<Value>; 3] = bed
            .serve_all_on([
                (statefulset("db", 1), &["a"][..]),
                (deployment("lone", 1), &["a"]),
                (deployment("web", 2), &["a", "b"]),
            ])
            .try_into()
            .unwrap();
        wait_for_answer(bed, &db[0], "MinReplicas");

        bed.kill_kubelet("a");
        let killed = Instant::now();
        assert_eq!(bed.evict(&db[0]).cause(), "MinReplicas");
        bed.wait_object("node", "a", |node| node.condition("Ready") == "Unknown");
        println!("the node was not Ready after {:.0?}", killed.elapsed());

        // Its sibling no longer counts, so this one must stay.
        wait_for_answer(bed, &web[1], "MinReplicas");
        for pod in [&db[0], &lone[0], &web[0]] {
            evict_when_allowed(bed, pod);
        }
        println!("its pods were evicted after {:.0?}", killed.elapsed());
        let is_ready_on_b = |pod: &&Value| pod.is_ready() && pod.node() == "b";
        for (app, replicas) in [("lone", 1), ("web", 2)] {
            bed.wait_pods(app, "on b", |pods| {
                pods.iter().filter(is_ready_on_b).count() == replicas
            });
        }

        // A StatefulSet replaces a pod only once a kubelet has confirmed its end.
        assert!(bed.get("pod", &db[0]).is_terminating());
        bed.start_kubelet("a");
        bed.wait_gone("pod", &db[0]);
        wait_for_answer(bed, &bed.wait_ready("db", 1)[0], "MinReplicas");
    });
}

#[test]
#[ignore = "needs user namespaces"]
fn killed_guards_come_back_and_finish_their_surge() {
    with_containers(|bed| {
        bed.add_nodes(&["a", "b"]);
        install(bed, json!({}));
        let surge = WaitingSurge::begin(bed, "lone", "a");

        pods_of(bed, "guard").iter().for_each(|pod| bed.kill_containers(pod));
        let killed = Instant::now();

        wait_until("both guards to be back", || {
            pods_of(bed, "guard").iter().all(|pod| restarts(pod) == 1 && pod.is_ready())
        });
        wait_guard_called(bed);
        println!("both guards were back after {:.0?}", killed.elapsed());
        assert_eq!(bed.evict(&surge.old).status, 429);
        surge.finish_on(bed, "b");
    });
}

#[test]
#[ignore = "needs user namespaces"]
fn while_no_guard_runs_the_failure_policy_decides_and_the_manual_s_commands_work() {
    with_containers(|bed| {
        bed.add_nodes(&["a", "b"]);
        install(bed, json!({}));
        let db = bed.serve_on(statefulset("db", 1), &["b"]).remove(0);
        let surge = WaitingSurge::begin(bed, "lone", "a");
        wait_for_answer(bed, &db, "MinReplicas");
        let upgrade_to_fail = || {
            let values = json!({"guard": {"webhook": {"failurePolicy": "Fail"}}});
            run(&mut helm_upgrade(bed, CHART, REPOSITORY, values)).success();
        };
        let wait_for_status = |status| {
            wait_until(&format!("the status {status}"), || bed.evict_dry_run(&db).status == status);
        };

        // Their replacements find no node.
        bed.cordon("b");
        for pod in pods_of(bed, "guard") {
            bed.kill_containers(&pod);
            bed.delete("pod", &pod);
            bed.wait_gone("pod", &pod);
        }
        wait_for_status(201);

        upgrade_to_fail();
        wait_for_status(500);
        let drain = bed.user("alice").kubectl("drain b --pod-selector=app=db");
        assert!(
            drain.code == Some(1) && drain.stderr.contains("failed calling webhook"),
            "{drain:?}"
        );
        assert_eq!(
            bed.evict(&pods_of(bed, "guard")[0]).status,
            201,
            "its own namespace is left out"
        );

        bed.kubectl("delete validatingwebhookconfiguration evictwise-guard").success();
        wait_for_status(201);
        let mut cleanup = bed.command(env!("CARGO_BIN_EXE_evictwise"));
        run(cleanup.args(["cleanup", "--namespace", "evictwise"])).success();
        surge.assert_undone(bed);

        bed.uncordon("b");
        wait_until("the guards to run", || {
            pods_of(bed, "guard").iter().all(|pod| pod["status"]["phase"] == "Running")
        });
        assert!(bed.try_get(WEBHOOK, GUARD).is_none());
        upgrade_to_fail();
        wait_for_answer(bed, &db, "MinReplicas");
    });
}
