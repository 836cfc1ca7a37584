//! Surges that go well.

use super::*;

#[test]
fn a_drain_moves_lone_replicas_without_a_gap_and_without_writing_their_deployments() {
    for budgeted in [
        |_: &str| None,
        |name: &str| Some(budget(name).min_available(1)),
        |name: &str| Some(budget(name).max_unavailable(0)),
    ] {
        let bed = Testbed::lease();
        let names: Vec<String> = (0..20).map(|number| format!("app-{number}")).collect();
        let pods = start_on_a(&bed, names.iter().map(|name| deployment(name, 1)).collect());
        bed.apply_all(
            names.iter().flat_map(|name| budgeted(name).into_iter().chain([service(name)])),
        );
        let endpoints: Vec<Gauge> = names.iter().map(|name| bed.watch_endpoints(name)).collect();
        wait_until("the endpoints", || endpoints.iter().all(|gauge| gauge.current() == 1));
        let endpoints: Vec<Gauge> = names.iter().map(|name| bed.watch_endpoints(name)).collect();
        wait_until("the budgets", || {
            bed.list("pdb").iter().all(|it| it["status"]["currentHealthy"] == 1)
        });
        bed.cordon("a");
        bed.sync_scheduler();
        let guards = Guard::with().start_two(&bed);

        bed.user("alice").kubectl("drain a").success();

        for ((name, old), endpoints) in names.iter().zip(&pods).zip(&endpoints) {
            assert_eq!(wait_replaced(&bed, old).node(), "b");
            assert_eq!(endpoints.lowest(), 1, "{name}: {:?}", endpoints.history());
            assert_eq!(bed.get("deployment", name)["metadata"]["generation"], 1);
        }
        let completed =
            |guard: &Guard| guard.metric(r#"evictwise_guard_surges_total{result="completed"}"#);
        wait_until("20 surges to be counted", || guards.iter().map(completed).sum::<f64>() == 20.0);
    }
}

#[test]
fn the_guard_finishes_a_surge_whose_caller_has_gone_and_tells_its_story() {
    let (bed, [old]) = lone_pods([deployment("web", 1)]);
    bed.cordon("a");
    let (guard, ready) = (Guard::start(&bed), bed.watch_ready("web"));
    let stall = stall_replacements(&bed, &old);

    let reply = start_surge(&bed.user("alice"), &old);
    assert!(reply.message().contains("a replacement is started first"), "{}", reply.message());
    let new = replacement_of(&bed, &old);
    let released = &bed.get("pod", &old)["metadata"];
    assert_eq!(released["labels"], json!({"app": "web", MARKER: "true"}));
    assert_eq!(released["ownerReferences"][0]["uid"], bed.get("deployment", "web").uid());
    assert_eq!(released["ownerReferences"][0]["controller"], true);
    assert_eq!(bed.user("bob").evict(&old).cause(), "Surging");
    wait_for_metric(&guard, "surges_in_flight", 1);
    stall.release();

    wait_replaced(&bed, &old);
    assert_eq!(ready.history(), [1, 2, 1]);
    let (old, new) = (old.name(), new.name());
    assert_eq!(
        wait_for_event(&bed, "web", "SurgeStarted"),
        format!(
            "Starting a replacement for {old} on node a, which alice wants to evict (predicted landing: b)."
        )
    );
    assert_eq!(
        wait_for_event(&bed, "web", "SurgeCompleted"),
        format!("Replaced {old} with {new} on node b.")
    );
    wait_until("the audit records", || guard.records("surge").len() == 2);
    for (record, event) in guard.records("surge").iter().zip(["started", "completed"]) {
        assert_eq!(
            [&record["event"], &record["pod"], &record["workload"]],
            [event, old, "Deployment default/web"]
        );
    }
    wait_for_metric(&guard, "surges_started_total", 1);
    wait_for_metric(&guard, "surges_in_flight", 0);
    let is_the_guards =
        |record: &Value| record["user"] == "guard" && record["verdict"] == "allowed";
    assert!(guard.audit().iter().any(is_the_guards), "the old pod went without an eviction");
    wait_until("the landing to be checked", || guard.records("outcome").len() == 1);
}

#[test]
fn a_fresh_drain_waits_for_a_surge_whose_replacement_needs_a_new_node() {
    let (bed, [old]) = lone_pods([deployment("web", 1).cpu("3")]);
    bed.start_on(deployment("filler", 1).cpu("3"), &["b"]);
    bed.cordon("a");
    let (guard, ready) = (Guard::start(&bed), bed.watch_ready("web"));
    start_surge(&bed, &old);
    bed.wait_pods("web", "joined by a Pending pod", |pods| {
        pods.iter().any(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable")
    });

    let drain = bed.user("bob").spawn_kubectl("drain a");
    drain.wait_until("bob to be refused", || guard.audit().iter().any(|it| it["user"] == "bob"));
    bed.add_nodes(&["c"]);

    drain.wait().success();
    assert_eq!(wait_replaced(&bed, &old).node(), "c");
    assert_eq!(ready.lowest(), 1);
}

#[test]
fn nothing_is_started_by_a_dry_run_in_warn_mode_or_when_switched_off() {
    let (bed, [dry, warned, off]) = lone_pods([
        deployment("dry", 1),
        deployment("warned", 1).annotation("evictwise.io/mode", "warn"),
        deployment("off", 1).annotation("evictwise.io/surge", "false"),
    ]);
    bed.cordon("a");
    let guard = Guard::start(&bed);
    let reply = bed.evict_dry_run(&dry);
    assert!(reply.is_success() && reply.warnings().concat().contains("Surging: "), "{reply:?}");
    assert_eq!(bed.evict(&warned).status, 201);
    assert_eq!(bed.evict(&off).cause(), "MinReplicas");
    wait_for_obstacle(&bed, &off, "because surge is off for it");
    assert_eq!(guard.metric("evictwise_guard_surges_started_total"), 0.0);

    let _guard = Guard::with().arg("--no-surge").start(&bed);
    bed.annotate("pod", &dry, "evictwise.io/surge", "true");
    assert_eq!(bed.evict(&dry).cause(), "MinReplicas");
    wait_for_obstacle(&bed, &dry, "run the guard without --no-surge");
    assert!(!bed.list("pods").iter().any(is_released));
    assert!(bed.try_get("lease", "evictwise/evictwise-guard-surges").is_none());
}

#[test]
fn a_server_side_dry_run_of_a_drain_ends_with_a_warning() {
    let at_home = deployment("home", 1).prefers_node(HOSTNAME, &["a"], 100);
    let (bed, pods) = lone_pods([deployment("web", 1), at_home]);
    let _guard = Guard::start(&bed);

    let output = bed.kubectl("drain a --dry-run=server --timeout=60s");

    assert!(
        output.code == Some(0) && output.stderr.contains("is started first"),
        "{}",
        output.text()
    );
    assert!(pods.iter().all(|pod| bed.get("pod", pod)["metadata"] == pod["metadata"]));
}

#[test]
fn the_old_pod_gets_the_longest_grace_period_that_a_caller_asked_for() {
    let (bed, [first, joined]) = lone_pods([deployment("first", 1), deployment("joined", 1)]);
    bed.cordon("a");
    let _guard = Guard::start(&bed);
    bed.kubelet().hold_terminating(on_node("a"));
    let stall = bed.kubelet().keep_unready(on_node("b"));
    let ask = |pod: &Value, seconds: u32| {
        let options = json!({"deleteOptions": {"gracePeriodSeconds": seconds}});
        wait_until("a surge", || bed.evict_with(pod, options.clone()).cause() == "Surging");
    };

    ask(&first, 600);
    ask(&first, 5);
    start_surge(&bed, &joined);
    wait_until("the options to be kept", || {
        ask(&joined, 600);
        bed.get("pod", &joined)["metadata"]["annotations"][STATE].to_string().contains(":600")
    });
    stall.release();

    for pod in [&first, &joined] {
        let evicted = bed.wait_object("pod", pod, Value::is_terminating);
        assert_eq!(evicted["metadata"]["deletionGracePeriodSeconds"], 600);
    }
}

#[test]
fn a_deployment_with_the_longest_name_gets_its_events() {
    let name = format!("{}-{}", "x".repeat(229), "y".repeat(23));
    let bed = Testbed::lease();
    bed.add_nodes(&["a"]);
    bed.apply(deployment("web", 1).set("/metadata/name", name.as_str()));
    let old = bed.wait_ready("web", 1).remove(0);
    bed.add_nodes(&["b"]);
    bed.cordon("a");
    let _guard = Guard::start(&bed);

    start_surge(&bed, &old);

    wait_for_event(&bed, &name, "SurgeCompleted");
}
