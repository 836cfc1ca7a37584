//! MinReplicas as kubectl, operators and auditors meet it.

use super::*;

/// The guard publishes its configuration whether or not it gets any review, and asks who it is for that.
fn is_write_for_reviews(event: &Value) -> bool {
    event["impersonatedUser"]["username"] == "guard"
        && event["objectRef"]["name"] != evictwise_client::GuardRecord::LEASE
        && event["objectRef"]["resource"] != "selfsubjectreviews"
}

#[test]
fn draining_a_node_with_all_three_replicas_keeps_one_ready() {
    let bed = two_nodes();
    bed.start_on(deployment("web", 3), &["a", "a", "a"]);
    let _guard = Guard::start(&bed);
    let ready = bed.watch_ready("web");
    let slow_start = bed.kubelet().keep_unready(on_node("b"));
    bed.cordon("a");
    bed.sync_scheduler();

    let drain = bed.user("alice").spawn_kubectl("drain a");
    drain.wait_for_log("would leave 0 where 1 must stay");
    wait_until("two pods to be evicted", || ready.lowest() <= 1);
    slow_start.release();
    drain.wait().success();

    bed.wait_ready("web", 3);
    assert_eq!(bed.nodes_of("web"), ["b", "b", "b"]);
    assert_eq!(ready.lowest(), 1);
}

#[test]
fn a_lone_statefulset_pod_is_held_and_everyone_is_told() {
    let bed = two_nodes();
    let db = &bed.start_on(statefulset("db", 1), &["a"])[0];
    let web = &bed.start_on(deployment("web", 2), &["a", "b"])[0];
    bed.cordon("a");
    let guard = Guard::start(&bed);
    let alice = bed.user("alice");

    let reply = alice.evict(db);
    assert_refused(&reply, "MinReplicas");
    assert_eq!(reply.body["reason"], "TooManyRequests");
    assert_eq!(reply.body["details"]["name"], "db-0");
    assert_eq!(reply.headers.get("retry-after"), None);
    for _ in 0..20 {
        assert_refused(&alice.evict(db), "MinReplicas");
    }
    assert_evicted(&alice.evict(web));

    let logged =
        wait_for("the audit log", || Some(bed.audited_evictions()).filter(|all| all.len() == 22));
    let annotations = |pod: &Value| {
        let event = logged.iter().find(|event| event["objectRef"]["name"] == pod.name()).unwrap();
        ["verdict", "rule", "workload", "landing"].map(|key| {
            event["annotations"][format!("guard.evictwise.io/{key}")].as_str().unwrap_or_default()
        })
    };
    assert_eq!(annotations(db), ["refused", "MinReplicas", "StatefulSet default/db", ""]);
    assert_eq!(annotations(web), ["allowed", "", "Deployment default/web", "b"]);

    let mut record = wait_for("the audit stream", || guard.audit().get(21).cloned());
    assert!(record["time"].take().is_string());
    assert_eq!(
        record,
        json!({
            "record": "verdict", "time": null, "user": "alice", "namespace": "default", "pod": web.name(),
            "podUid": web.uid(), "workload": "Deployment default/web", "node": "a", "verdict": "allowed", "rule": null,
            "landing": "b", "dryRun": false, "reason": null,
        })
    );

    let event = wait_for_event(&bed, db, "MinReplicas");
    assert!(
        event["message"]
            .as_str()
            .unwrap()
            .starts_with("Refused an eviction by alice: StatefulSet default/db")
    );
    let writes = |resource: &str| {
        let log = bed.audit_log().into_iter();
        log.filter(|event| {
            is_write_for_reviews(event) && event["objectRef"]["resource"] == resource
        })
        .count()
    };
    wait_until("the audit log", || writes("events") > 1);
    // One Event is on the pod, and one on its node.
    assert_eq!((writes("events"), writes("leases")), (2, 2), "repeated refusals must be free");
    let refusals =
        r#"evictwise_guard_verdicts_total{verdict="refused",rule="MinReplicas",dry_run="false"}"#;
    assert_eq!(guard.metric(refusals), 21.0);

    // The override, just as the message gives it.
    let command = reply.message().split('`').nth(1).unwrap();
    alice.kubectl(command.strip_prefix("kubectl ").unwrap()).success();
    evict_when_allowed(&alice, db);
}

#[test]
fn a_server_side_dry_run_gets_its_answers_and_writes_nothing() {
    let bed = two_nodes();
    let db = &bed.start_on(statefulset("db", 1), &["a"])[0];
    let web = bed.start_on(deployment("web", 2), &["a", "a"]);
    bed.cordon("a");
    let guard =
        Guard::with().arg("--shutdown-delay=0s").arg("--no-autoscaler-annotations").start(&bed);

    let drain = bed.spawn_kubectl("drain a --dry-run=server");
    drain.wait_for_log("StatefulSet default/db has 1 of 1 replicas Ready");
    drain.kill();
    for pod in &web {
        assert_evicted(&bed.evict_dry_run(pod));
    }
    let by_query = format!("{}/eviction?dryRun=All", bed.path("pod", db));
    let eviction = object("policy/v1", "Eviction", "default/db-0").json();
    assert_refused(&bed.request("POST", &by_query, Some(&eviction)), "MinReplicas");

    // Stopping flushes whatever the guard still meant to write.
    guard.process.signal(Signal::TERM);
    guard.process.wait().success();
    assert!(
        guard.audit().len() >= 4 && guard.audit().iter().all(|record| record["dryRun"] == true)
    );
    assert_eq!(bed.audit_log().into_iter().find(is_write_for_reviews), None);
    assert_eq!(bed.pods("web").len() + bed.pods("db").len(), 3);
}

#[test]
fn of_two_replicas_evicted_together_one_waits_for_the_other_s_replacement() {
    let bed = two_nodes();
    let pods = bed.start_on(deployment("web", 2), &["a", "a"]);
    let _guard = Guard::start(&bed);
    let ready = bed.watch_ready("web");
    let slow_start = bed.kubelet().keep_unready(on_node("b"));

    let replies = bed.evict_at_once(&pods, &["alice"]);
    let held = replies.iter().position(|reply| !reply.is_success()).expect("a refusal");
    assert_refused(&replies[held], "MinReplicas");
    assert_evicted(&replies[1 - held]);
    bed.wait_pods("web", "replaced", |pods| pods.iter().any(|pod| pod.node() == "b"));
    assert_refused(&bed.evict(&pods[held]), "MinReplicas");

    bed.cordon("a");
    slow_start.release();
    evict_when_allowed(&bed, &pods[held]);
    assert_eq!(ready.lowest(), 1);
}

#[test]
fn pods_that_no_rule_covers_pass() {
    let bed = two_nodes();
    let job = bed.start(job("batch", 1));
    let daemons = bed.wait_ready(bed.apply(daemonset("agent")), 2);
    let bare = bed.start(pod("bare"));
    let _guard = Guard::start(&bed);

    for pod in job.iter().chain(&daemons).chain(&bare) {
        assert_evicted(&bed.evict(pod));
    }
    assert_eq!(bed.evict("no-such-pod").status, 404);
    assert_eq!(ledger(&bed), [] as [Value; 0]);
}

#[test]
fn the_lasting_override_outlives_a_move_and_a_stranded_pod_is_reported_as_such() {
    let bed = two_nodes();
    let db = &bed.start_on(statefulset("db", 1), &["a"])[0];
    let pinned = statefulset("pinned", 1).node_selector(HOSTNAME, "a");
    let pinned = &bed.start(pinned.pod_label("timed", "yes"))[0];
    bed.cordon("a");
    let config =
        "overrides: [{match: {podSelector: {matchLabels: {timed: 'yes'}}}, set: {maxHold: 1s}}]";
    let guard = Guard::with().config(config).start(&bed);

    let reply = bed.evict(db);
    assert!(!reply.message().contains("Add a replica") && !reply.message().contains("stay down"));
    let lasting = reply.message().split('`').nth(3).unwrap();
    bed.kubectl(lasting.strip_prefix("kubectl ").unwrap()).success();
    evict_when_allowed(&bed, db);
    let moved = bed.wait_object("pod", db, |pod| pod.uid() != db.uid() && pod.is_ready());
    wait_for_answer(&bed, &moved, "SameNode");

    assert!(bed.evict(pinned).message().contains("it would also stay down"));
    evict_when_allowed(&bed, pinned);
    let says_both = |text: &Value| {
        text.as_str()
            .is_some_and(|it| it.contains("reached maxHold") && it.contains("fit on no node"))
    };
    wait_for_event_that(&bed, pinned, |event| says_both(&event["message"]));
    wait_until("the audit record", || {
        guard.audit().iter().any(|record| says_both(&record["reason"]))
    });
    bed.wait_object("pod", pinned, Value::is_unschedulable);
}
