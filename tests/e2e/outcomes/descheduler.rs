use super::*;
use crate::{
    cluster::grant,
    support::descheduler::{Descheduler, PolicyFile, deschedule, policy},
};

const LEASE: &str = "evictwise-descheduler-outcomes";
const WORKLOADS: [(&str, usize); 2] = [("web", 6), ("db", 4)];

/// Workloads that RemoveDuplicates wants spread, and that the packer puts back together.
fn crowd(bed: &Testbed) -> PolicyFile {
    bed.start_on(packed(deployment("web", 6)), &["a"; 6]);
    bed.start_on(packed(statefulset("db", 4)), &["a"; 4]);
    policy("RemoveDuplicates", json!({}))
}

fn settle_down(bed: &Testbed) {
    for (app, replicas) in WORKLOADS {
        assert!(bed.wait_ready(app, replicas).iter().all(|pod| pod.node() == "a"));
    }
}

/// As the API server's audit log has it, for each of [`WORKLOADS`].
fn evictions(bed: &Testbed) -> [usize; 2] {
    // The log is written in order, so this marks its end.
    let marker = format!("marker-{}", fastrand::u64(..));
    bed.evict(&marker);
    let names = wait_for("the audit log", || {
        let events = bed.audited_evictions();
        let name = |event: &Value| event["objectRef"]["name"].as_str().unwrap().to_owned();
        Some(Vec::from_iter(events.iter().map(name))).filter(|names| names.contains(&marker))
    });
    WORKLOADS.map(|(app, _)| names.iter().filter(|name| name.starts_with(app)).count())
}

#[test]
fn ten_cycles_under_an_unknown_scheduler_cause_one_futile_eviction_per_workload() {
    let bed = Testbed::lease();
    let _packer = start_packer(&bed);
    let descheduler = Descheduler::start(&bed, crowd(&bed), "--descheduling-interval=500ms");

    descheduler.wait_cycles(10);
    settle_down(&bed);
    descheduler.wait_until("both back-offs", || {
        descheduler.metrics().contains("evictwise_backed_off_workloads 2")
    });
    descheduler.wait_cycles(2);

    assert_eq!(evictions(&bed), [1, 1]);
    assert!(descheduler.metrics().contains("evictwise_futile_returns_total 2"));
    assert!(descheduler.stderr().contains("achieved nothing"));
}

#[test]
fn ten_separate_runs_far_apart_cause_two() {
    let bed = Testbed::lease();
    let _packer = start_packer(&bed);
    let policy = crowd(&bed);

    let mut counts = Vec::new();
    for _ in 0..10 {
        deschedule(&bed, &policy, "");
        settle_down(&bed);
        counts.push(evictions(&bed));

        // Lets the back-off's time run out, so that only its count of cycles holds.
        let mut state = stored_state(&bed.get("lease", LEASE));
        for setback in state["memory"]["setbacks"].as_array_mut().unwrap() {
            setback["failed"] = "2020-01-01T00:00:00Z".into();
        }
        bed.annotate("lease", LEASE, "evictwise.io/state", &state.to_string());
    }

    assert_eq!(counts, [[[1, 1]; 5], [[2, 2]; 5]].concat());
}

#[test]
fn version_1_of_the_stored_memory_is_read_and_a_dry_run_leaves_it_alone() {
    let bed = Testbed::lease();
    let _packer = start_packer(&bed);
    let policy = crowd(&bed);
    let state = r#"{
        "memory": {
            "setbacks": [{
                "workload": {"namespace": "default", "name": "web", "kind": "Deployment", "group": "apps"},
                "seen": "NOW", "futile": 3, "failed": "NOW", "cyclesLeft": 9, "returns": ["a", "a"], "left": ["b"]
            }],
            "schedulers": {"gone": {
                "profile": 1, "mismatched": false, "checks": [{"time": "NOW", "pod": 2, "workload": 3, "hit": true}]
            }}
        },
        "following": [{
            "time": "NOW",
            "workload": {"namespace": "default", "name": "db", "kind": "StatefulSet", "group": "apps"},
            "pod": "db-0", "uid": "earlier", "node": "a", "predicted": "b", "wantsMove": true,
            "expected": {"nodes": ["b"], "inDoubt": false, "returnForeseen": false, "tests": null},
            "successor": {"controller": "db", "keepsName": true, "newest": "2020-01-01T00:00:00Z", "peers": [], "taken": []}
        }]
    }"#;
    let born = bed.get("pod", "db-0")["metadata"]["creationTimestamp"].clone();
    let lease = bed.apply(
        object("coordination.k8s.io/v1", "Lease", LEASE)
            .annotation("evictwise.io/version", "1")
            .annotation("evictwise.io/state", &state.replace("NOW", born.as_str().unwrap())),
    );

    let log = deschedule(&bed, &policy, "--dry-run");
    assert!(log.contains("left 10 (BackOff)"), "{log}");
    assert!(log.contains("its last eviction achieved nothing"), "{log}");
    assert_eq!(bed.get("lease", LEASE), lease);

    deschedule(&bed, &policy, "");
    assert_eq!(evictions(&bed), [0, 0]);
    assert_eq!(stored_state(&bed.get("lease", LEASE))["following"], json!([]));
}

#[test]
fn without_the_right_to_store_it_says_so_and_still_works() {
    let bed = Testbed::lease();
    let _packer = start_packer(&bed);
    let policy = crowd(&bed);
    let rules = json!([
        {"apiGroups": [""], "resources": ["nodes", "namespaces", "pods"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]},
    ]);
    let account = grant(&bed, "narrow", rules, "list pods");

    let log = deschedule(&account, &policy, "");

    assert_eq!(log.matches("outcomes cannot be stored").count(), 1, "{log}");
    assert!(log.contains("may not get leases.coordination.k8s.io in namespace default"), "{log}");
    assert_eq!(evictions(&bed), [1, 1]);
}
