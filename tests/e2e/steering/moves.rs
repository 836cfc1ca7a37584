//! The descheduler with `--steer`.

use super::*;

fn six_pods_reach_the_fullest_of_200_nodes(bed: &Testbed) {
    bed.apply_all((1..200).map(|index| node(&format!("n{index}"))));
    bed.apply_all([node("x").allocatable("cpu", "1"), pod("filler").cpu("900m").on("x")]);
    let apps = [("web", 3), ("lone", 1), ("db", 2)];
    for (app, size) in apps {
        let workload = if app == "db" { statefulset(app, size) } else { deployment(app, size) };
        bed.start_on(wants_x(workload), &["n1", "n2", "n3"][..size as usize]);
    }
    bed.sync_scheduler();
    let guard = Guard::with().start_steering(bed);
    let ready = apps.map(|(app, _)| bed.watch_ready(app));

    let unsteered = deschedule(&bed.user("alice"), preferred_node(), "--dry-run");
    assert!(unsteered.contains("0 moved"), "{unsteered}");
    let flags = format!("{STEER} --descheduling-interval=500ms");
    let descheduler = Descheduler::start(&bed.user("alice"), preferred_node(), &flags);
    for (app, size) in apps {
        wait_on(bed, app, &vec!["x"; size as usize]);
    }
    descheduler.wait_cycles(2);

    assert!(ready.iter().all(|gauge| gauge.lowest() > 0));
    assert!(bed.list("pods").iter().all(|pod| gates_of(pod).is_empty()));
    let mut moved = guard.audit();
    moved.retain(|it| it["user"] == "alice" && it["dryRun"] == false);
    moved.retain(|it| it["verdict"] == "allowed" || it["rule"] == "Surging");
    assert_eq!(Vec::from_iter(moved.iter().map(|it| &it["landing"])), ["x, steered"; 6]);
}

#[test]
fn six_pods_reach_the_fullest_of_200_nodes_in_six_moves() {
    six_pods_reach_the_fullest_of_200_nodes(&Testbed::lease());
}

#[test]
#[ignore = "needs a second version of Kubernetes"]
fn six_pods_reach_the_fullest_of_200_nodes_on_the_oldest_version() {
    let options = Options::default().version(Version(30));
    six_pods_reach_the_fullest_of_200_nodes(&Testbed::lease_with(options));
}

#[test]
fn the_pods_of_a_job_and_of_another_owner_s_replica_set_are_steered() {
    let bed = with_shunned_nodes();
    let owner = bed.apply(object("v1", "ConfigMap", "default/operator"));
    let workloads = [job("batch", 2), replicaset("owned", 2).owned_by(&owner)];
    for workload in workloads {
        bed.start_on(wants_x(workload), &["a", "x"]);
    }
    let guard = Guard::with().start_steering(&bed);

    deschedule(&bed, preferred_node(), STEER);
    wait_on(&bed, "owned", &["x", "x"]);
    wait_on(&bed, "batch", &["x", "x"]);
    let mut verdicts = guard.audit();
    verdicts.retain(|it| it["record"] == "verdict");
    assert_eq!(Vec::from_iter(verdicts.iter().map(|it| &it["landing"])), ["x, steered"; 2]);
}

#[test]
fn a_plan_says_which_moves_are_steered() {
    let bed = with_shunned_nodes();
    bed.start_on(wants_x(deployment("web", 2)), &["a", "b"]);
    let moves = |flags: &[&str]| {
        let mut plan = bed.command(env!("CARGO_BIN_EXE_evictwise"));
        plan.args(["plan", "--policy-config-file"])
            .arg(bed.file("policy.json", preferred_node().to_string()));
        run(plan.args(flags)).success()
    };
    assert!(!moves(&[]).contains("x, steered"));
    assert!(moves(&["--steer"]).contains("x, steered"));
    assert!(moves(&["--steer", "-o", "json"]).contains(r#""steered": true"#));
}

#[test]
fn without_the_webhook_it_says_so_once_and_moves_nothing_in_vain() {
    let bed = with_shunned_nodes();
    let pods = bed.start_on(wants_x(deployment("web", 2)), &["a", "b"]);
    let _guard = Guard::start(&bed);
    let flags = format!("{STEER} --descheduling-interval=100ms");
    let descheduler = Descheduler::start(&bed, preferred_node(), &flags);
    descheduler.wait_cycles(3);

    assert_eq!(descheduler.stderr().matches("its webhook is not registered").count(), 1);
    assert!(pods.iter().all(|pod| !bed.get("pod", pod).is_terminating()));
}

#[test]
fn nothing_is_steered_in_a_namespace_that_the_webhook_leaves_out() {
    let bed = with_shunned_nodes();
    bed.start_on(wants_x(deployment("web", 2)), &["a", "b"]);
    let guard = Guard::start(&bed);
    let term =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["default"]});
    let selector = json!({"namespaceSelector": {"matchExpressions": [term]}});
    bed.register_steering([guard.webhook().for_new_pods().merge(selector)]);

    let log = deschedule(&bed, preferred_node(), STEER);
    assert!(log.contains("0 moved") && !log.contains("without steering"), "{log}");
}

#[test]
fn when_steered_pods_keep_missing_it_says_so_once_and_stops() {
    let bed = with_shunned_nodes();
    for index in 0..8 {
        bed.start_on(wants_x(deployment(&format!("app{index}"), 2)), &["a", "b"]);
    }
    let guard = Guard::start(&bed);
    let matches_nothing = json!({"objectSelector": {"matchLabels": {"no": "pod"}}});
    bed.register_steering([guard.webhook().for_new_pods().merge(matches_nothing)]);
    let flags = format!("{STEER} --descheduling-interval=500ms");
    let descheduler = Descheduler::start(&bed, preferred_node(), &flags);

    descheduler.wait_for_log("steered pods keep landing on other nodes");
    descheduler.wait_cycles(4);
    let log = descheduler.stderr();
    let [_, since] = Vec::from_iter(log.split("keep landing on other nodes"))[..] else {
        panic!("{log}")
    };
    assert!(!since.contains(" -> "), "{log}");
    let first_cycle = log.lines().find(|line| line.contains("cycle finished"));
    assert!(first_cycle.unwrap().contains("evictions=3"), "{log}");
}
