//! Consolidate.

use std::collections::BTreeSet;
use std::time::Duration;

use super::*;

/// Returns how many nodes stay.
fn repack(size: usize, seed: u64, steers: bool) -> usize {
    let bed = Testbed::lease();
    let fit = TightFit::new(size, seed);
    bed.apply_all(fit.nodes());
    bed.sync_scheduler();
    bed.apply_all(fit.workloads.iter().map(|workload| workload.object()));
    let patience = Duration::from_secs(30 * size as u64);
    let is_at_rest = || {
        let pods = bed.list("pods");
        pods.len() == fit.pod_count() && pods.iter().all(Value::is_ready)
    };
    wait_within(patience, "every pod to start", || is_at_rest().then_some(()));
    let ready =
        Vec::from_iter(fit.workloads.iter().map(|each| bed.watch_ready(each.name.as_str())));
    let _guard = start_guard(&bed);

    let steer = if steers { "--steer" } else { "" };
    let descheduler = Descheduler::start(
        &bed,
        consolidate(),
        &format!("{GUARD} {steer} --descheduling-interval=1s"),
    );
    // At least two whole cycles of these three begin with the cluster at rest.
    wait_within(patience, "a quiet cycle", || {
        let moves = moves_in(&descheduler.stderr());
        let was_at_rest = is_at_rest();
        descheduler.wait_cycles(3);
        (was_at_rest && moves_in(&descheduler.stderr()) == moves).then_some(())
    });

    let moves = moves_in(&descheduler.stderr());
    let pods = wait_at_rest(&bed, fit.pod_count());
    let used = BTreeSet::from_iter(pods.iter().map(|it| it.node()));
    let marked = marked_nodes(&bed);
    let left = fit.nodes().len() - marked.len();
    println!("seed {seed}: {left} nodes stay after {moves} moves of {} pods", pods.len());
    assert!(marked.iter().all(|node| !used.contains(node.as_str())), "{}", descheduler.log());
    assert!(ready.iter().all(|gauge| gauge.lowest() > 0));
    assert!(moves > 0 && 2 * moves <= 3 * pods.len(), "{}", descheduler.log());
    left
}

#[test]
fn pods_that_were_cut_from_eight_full_nodes_go_back_to_eight() {
    assert_eq!(repack(8, 0, true), 8);
}

#[test]
#[ignore = "takes minutes; see docs/maintainers/testing.md"]
fn many_tight_clusters() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let size = number("NODES", 8);
    let seeds = number("SEEDS", 10);
    let steers = number("STEER", 1) == 1;
    let first = number("FIRST_SEED", 0);
    let left = Vec::from_iter((first..first + seeds).map(|seed| repack(size, seed as u64, steers)));
    let most = if steers { size + 1 } else { size * 3 / 2 };
    assert!(left.iter().all(|left| *left <= most), "{left:?}");
    assert!(!steers || 2 * left.iter().filter(|it| **it <= size).count() >= seeds, "{left:?}");
}

#[test]
fn a_single_run_finishes_its_groups_without_steering_and_marks_never_outstay_their_use() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b", "c", "d"]);
    let added =
        json!({"key": "other", "effect": "NoSchedule", "timeAdded": "2025-01-01T00:00:00Z"});
    bed.patch("node", "a", json!({"spec": {"taints": [added]}}));
    bed.apply(pod("fixed").cpu("100m").on("d"));
    bed.start_on(deployment("web", 3).cpu("1"), &["a", "a", "a"]);
    let ready = bed.watch_ready("web");
    let guard = Guard::start(&bed);

    assert!(deschedule(&bed, consolidate(), "--dry-run").contains("1 of 4 nodes stay"));
    assert_eq!(marked_nodes(&bed), [""; 0]);
    deschedule(&bed, consolidate(), GUARD);
    assert_eq!(bed.nodes_of("web"), ["d"; 3]);
    assert_eq!((marked_nodes(&bed), ready.lowest()), (["a", "b", "c"].map(String::from).into(), 2));

    // No descheduler runs now, so the guard opens the node that a pod has landed on.
    bed.start(deployment("new", 1).cpu("2").node_selector(HOSTNAME, "b"));
    wait_until("the node to be opened", || marked_nodes(&bed) == ["a", "c"]);
    let expired = json!({"key": format!("{MARKS}consolidate"), "value": "v1.1700000000", "effect": "NoSchedule"});
    bed.patch("node", "c", json!({"spec": {"taints": [expired]}}));
    wait_until("the expired mark to go", || marked_nodes(&bed) == ["a"]);

    drop(guard);
    let mut cleanup = bed.command(env!("CARGO_BIN_EXE_evictwise"));
    assert!(
        run(cleanup.args(["cleanup", "-n", "evictwise"])).success().contains("marks removed: 1.")
    );
    let node = bed.get("node", "a");
    assert_eq!(node["spec"]["taints"], json!([added]));
    assert!(node["metadata"]["annotations"]["evictwise.io/group"].is_null());
}

#[test]
fn a_pod_whose_eviction_a_policy_denies_keeps_its_node_whole_and_another_is_freed() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b", "c"]);
    bed.apply(pod("fixed").cpu("100m").on("c"));
    let kept = bed.start_on(deployment("kept", 2).cpu("2"), &["a", "c"]);
    let beside = bed.start_on(deployment("beside", 2).cpu("10m"), &["a", "c"]);
    bed.start_on(deployment("web", 3).cpu("600m"), &["b", "b", "b"]);
    let admission =
        |kind, spec| object("admissionregistration.k8s.io/v1", kind, "keep").set("/spec", spec);
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "!request.name.startsWith('kept')"}],
    });
    let binding = json!({"policyName": "keep", "validationActions": ["Deny"]});
    bed.apply(admission("ValidatingAdmissionPolicy", policy));
    bed.apply(admission("ValidatingAdmissionPolicyBinding", binding));
    let is_denied = || bed.evict_dry_run(&kept[0]).message().contains("denied request");
    wait_until("the policy to apply", is_denied);
    let _guard = Guard::start(&bed);

    assert!(deschedule(&bed, consolidate(), GUARD).contains("denied request"));
    wait_until("the other node to be freed", || {
        wait_at_rest(&bed, 8);
        deschedule(&bed, consolidate(), GUARD);
        !bed.nodes_of("web").contains(&"b".to_owned())
    });
    assert_eq!(marked_nodes(&bed), ["b"]);
    assert!(beside.iter().all(|pod| bed.try_get("pod", pod).is_some()), "a pod moved for nothing");

    bed.delete("ValidatingAdmissionPolicyBinding", "keep");
    wait_until("the policy to end", || !is_denied());
}
