//! Evictions that race each other.

use std::thread;
use std::time::Duration;

use super::*;

#[test]
fn a_hundred_rounds_through_two_guards_never_reach_zero() {
    const WORKLOADS: [(&str, usize); 2] = [("web", 3), ("db", 2)];
    let bed = two_nodes();
    bed.kubelet().ready_after(Duration::from_millis(30));
    bed.kubelet().gone_after(Duration::ZERO);
    bed.start(anywhere(deployment("web", 3)));
    bed.start(anywhere(statefulset("db", 2)));
    let guards = Guard::with().start_two(&bed);

    let rounds = |(app, replicas): (&str, usize)| {
        let ready = bed.watch_ready(app);
        for round in 0..100 {
            let pods = bed.wait_ready(app, replicas);
            wait_for_answer(&bed.user("alice"), &pods[0], "");
            let replies = bed.evict_at_once(&pods, &["alice", "bob"]);
            assert!(replies.iter().any(Reply::is_success), "round {round} of {app}: {replies:?}");
            assert_ne!(ready.lowest(), 0, "round {round} of {app}");
        }
    };
    thread::scope(|scope| WORKLOADS.map(|workload| scope.spawn(move || rounds(workload))).len());

    for guard in &guards {
        let refusals = r#"evictwise_guard_verdicts_total{verdict="refused",rule="MinReplicas",dry_run="false"}"#;
        assert!(guard.metric(refusals) > 0.0);
    }
}

#[test]
fn of_two_guards_that_decide_from_the_same_record_one_decides_again() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(deployment("web", 2)));
    let lag = Lag::to(&bed);
    let guards = Guard::with().kubeconfig(lag.kubeconfig()).start_two(&bed);
    let old: Vec<String> = pods.iter().map(|pod| pod.uid().to_owned()).collect();
    bed.kubelet().keep_unready(move |pod| !old.iter().any(|uid| uid == pod.uid()));

    lag.hold_requests(CREATE_LEASE);
    let mut replies = thread::scope(|scope| {
        let replies = scope.spawn(|| bed.evict_at_once(&pods, &["alice", "bob"]));
        lag.wait_until_holding(2);
        lag.release();
        replies.join().unwrap()
    });

    replies.sort_by_key(|reply| reply.status);
    assert_evicted(&replies[0]);
    assert_refused(&replies[1], "MinReplicas");
    let conflicts = r#"evictwise_guard_ledger_writes_total{result="conflict"}"#;
    assert_eq!(guards[0].metric(conflicts) + guards[1].metric(conflicts), 1.0);
}

#[test]
fn a_burst_lets_exactly_the_allowed_share_through() {
    let bed = two_nodes();
    let pods = bed.start_on(
        deployment("web", 40).annotation("evictwise.io/min-ready-percent", "25"),
        &["a"; 40],
    );
    bed.cordon("a");
    bed.kubelet().keep_unready(on_node("b"));
    let _guards = Guard::with().start_two(&bed);

    let replies = bed.evict_at_once(&pods, &["alice", "bob"]);

    let refused: Vec<&Reply> = replies.iter().filter(|reply| !reply.is_success()).collect();
    refused.iter().for_each(|reply| assert_refused(reply, "MinReplicas"));
    assert_eq!(refused.len(), 10);
}

#[test]
fn a_retry_is_decided_afresh_and_ignores_only_its_own_entry() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(statefulset("db", 2)));
    let _guard = Guard::start(&bed);

    clear_in_vain(&bed, &pods[0]);
    assert_refused(&bed.evict(&pods[1]), "MinReplicas");
    assert_evicted(&bed.evict_dry_run(&pods[0]));

    bed.kubelet().keep_unready(named(&pods[1]));
    wait_for_answer(&bed, &pods[0], "MinReplicas");
    assert_refused(&bed.evict(&pods[0]), "MinReplicas");
}

#[test]
fn a_pod_that_its_budget_holds_is_not_listed_and_does_not_starve_its_sibling() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(statefulset("db", 2)));
    let only_first = json!({"statefulset.kubernetes.io/pod-name": "db-0"});
    bed.apply(budget("db").min_available(1).set("/spec/selector/matchLabels", only_first));
    bed.wait_object("pdb", "db", |budget| budget["status"]["currentHealthy"] == 1);
    let unguarded = bed.evict(&pods[0]);
    let _guard = Guard::with().config("exempt: {users: [bob]}").start(&bed);

    assert_refused(&unguarded, "DisruptionBudget");
    for user in ["alice", "bob"] {
        assert_refused(&bed.user(user).evict(&pods[0]), "DisruptionBudget");
    }
    assert!(!is_cleared(&bed, &pods[0]));
    assert_evicted(&bed.evict(&pods[1]));
}

#[test]
fn an_unready_pod_is_listed_in_case_it_turns_ready() {
    let bed = two_nodes();
    let unready = bed.kubelet().keep_unready(named("db-1"));
    bed.apply(anywhere(statefulset("db", 2)));
    let pods = bed.wait_pods("db", "running", |pods| {
        pods.len() == 2 && pods[1].condition("Ready") == "False"
    });
    let _guard = Guard::start(&bed);

    clear_in_vain(&bed, &pods[1]);
    unready.release();

    wait_until("the guard to see both Ready", || {
        let reply = bed.evict_dry_run(&pods[0]);
        assert_refused(&reply, "MinReplicas");
        reply.message().contains("2 of 2 replicas Ready, 1 already cleared")
    });
}

#[test]
fn an_exempt_caller_s_eviction_counts_against_everybody_else() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(statefulset("db", 2)));
    let _guard = Guard::with().config("exempt: {users: [admin]}").start(&bed);

    clear_in_vain(&bed, &pods[0]);

    assert_refused(&bed.user("alice").evict(&pods[1]), "MinReplicas");
    assert_evicted(&bed.evict(&pods[1]));
}

#[test]
fn an_eviction_meant_for_an_earlier_pod_of_the_name_lists_nothing() {
    let bed = two_nodes();
    let db = &bed.start(statefulset("db", 1))[0];
    let _guard = Guard::start(&bed);

    let reply = bed.evict_with(db, json!({"deleteOptions": {"preconditions": {"uid": "earlier"}}}));

    assert_eq!(reply.status, 409);
    assert_eq!(ledger(&bed), [] as [Value; 0]);
}

#[test]
fn a_lease_that_is_deleted_with_live_entries_reads_as_empty_to_neither_guard() {
    let bed = two_nodes();
    let apps = ["alice", "bob"].map(|user| (user, bed.start(anywhere(statefulset(user, 2)))));
    let _guards = Guard::with().start_two(&bed);

    for (user, pods) in &apps {
        clear_in_vain(&bed, &pods[0]);
        bed.kubectl("delete leases --namespace evictwise --selector evictwise.io/record=ledger")
            .success();
        assert_refused(&bed.user(user).evict(&pods[1]), "MinReplicas");
    }
}
