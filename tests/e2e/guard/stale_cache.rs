//! A guard whose watches lag, or whose API server does not answer.

use std::thread;

use super::*;

const READ_POD: &str = "GET /api/v1/namespaces/default/pods/";
const READ_RECORD: &str = "GET /apis/coordination.k8s.io/v1/namespaces/evictwise/leases/ledger-";

fn lagging_guard(bed: &Testbed) -> (Lag, Guard) {
    let lag = Lag::to(bed);
    let guard = Guard::with().kubeconfig(lag.kubeconfig()).start(bed);
    (lag, guard)
}

#[test]
fn an_entry_outlasts_its_pod_for_the_sake_of_a_replica_that_still_sees_it() {
    let bed = two_nodes();
    let pods = bed.start_on(deployment("web", 2), &["a", "a"]);
    bed.cordon("a");
    bed.kubelet().keep_unready(on_node("b"));
    let lag = Lag::to(&bed);
    let lagging = Guard::with().kubeconfig(lag.kubeconfig()).spawn(&bed);
    let [mut current, _lagging] = register_two(&bed, [Guard::with().spawn(&bed), lagging]);

    lag.hold_watches();
    assert_evicted(&bed.evict(&pods[0]));
    bed.wait_gone("pod", &pods[0]);
    // The current one sweeps as it starts, and writes the record as it refuses.
    current.restart();
    assert_refused(&bed.evict(&pods[1]), "MinReplicas");

    let reply = bed.user("bob").evict(&pods[1]);
    assert_refused(&reply, "MinReplicas");
    assert!(reply.message().contains("2 of 2 replicas Ready, 1 already cleared"), "{reply:?}");
}

#[test]
fn a_first_eviction_creates_the_record_without_reading_it() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(statefulset("db", 2)));
    let (lag, _guard) = lagging_guard(&bed);

    lag.hold_requests(READ_RECORD);

    assert_evicted(&bed.evict(&pods[0]));
    assert!(is_cleared(&bed, &pods[0]));
}

#[test]
fn a_first_eviction_from_a_replica_set_is_allowed_without_reading_the_pod() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(deployment("web", 3)));
    let (lag, _guard) = lagging_guard(&bed);

    lag.hold_requests(READ_POD);

    assert_evicted(&bed.evict(&pods[0]));
    assert!(is_cleared(&bed, &pods[0]));
}

#[test]
fn a_pod_that_the_cache_allows_is_refused_only_after_a_live_read() {
    let bed = two_nodes();
    let _terminating = bed.kubelet().hold_terminating(of_app("web"));
    let pods = bed.start(anywhere(deployment("web", 2)));
    let (lag, _guard) = lagging_guard(&bed);

    lag.hold_watches();
    bed.delete("pod", &pods[0]);
    bed.scale("deployment", "web", 1);

    assert_evicted(&bed.evict(&pods[0]));
}

#[test]
fn a_stateful_pod_that_the_cache_allows_is_listed_by_its_live_uid() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(statefulset("db", 2)));
    let (lag, _guard) = lagging_guard(&bed);

    lag.hold_watches();
    bed.delete("pod", &pods[1]);
    let is_replaced = |now: &[Value]| now.len() == 2 && now[1].uid() != pods[1].uid();
    let new = bed.wait_pods("db", "replaced", is_replaced).remove(1);

    assert_evicted(&bed.evict(&bed.wait_ready("db", 2)[1]));
    assert!(is_cleared(&bed, &new));
}

#[test]
fn a_verdict_that_writes_nothing_never_rests_on_a_record_assumed_to_be_absent() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(statefulset("db", 3)));
    let lag = Lag::to(&bed);
    let lagging = Guard::with().kubeconfig(lag.kubeconfig()).spawn(&bed);
    let _guards = register_two(&bed, [Guard::with().spawn(&bed), lagging]);

    lag.hold_watches();
    clear_in_vain(&bed, &pods[0]);
    bed.annotate("pod", &pods[1], "evictwise.io/min-replicas", "4");
    // A rebalancer's refusal starts no hold.
    let annotations = json!({"requested-by": "sigs.k8s.io/descheduler"});
    let reply =
        bed.user("bob").evict_with(&pods[1], json!({"metadata": {"annotations": annotations}}));

    assert_refused(&reply, "MinReplicas");
    assert!(reply.message().contains("1 already cleared"), "{reply:?}");
}

#[test]
fn a_pod_that_the_cache_shows_as_exempt_or_not_at_all_is_confirmed_live() {
    let bed = two_nodes();
    let unready = bed.kubelet().keep_unready(of_app("starting"));
    let terminating = bed.kubelet().hold_terminating(of_app("replaced"));
    bed.apply(statefulset("starting", 1));
    let old = bed.start(statefulset("replaced", 1)).remove(0);
    bed.delete("pod", &old);
    bed.wait_pods("starting", "created", |pods| pods.len() == 1);
    let (lag, _guard) = lagging_guard(&bed);

    lag.hold_watches();
    unready.release();
    terminating.release();
    bed.apply(statefulset("unseen", 1));

    for app in ["starting", "replaced", "unseen"] {
        assert_refused(&bed.evict(&bed.wait_ready(app, 1)[0]), "MinReplicas");
    }
}

#[test]
fn an_unready_pod_is_read_again_after_the_record() {
    let bed = two_nodes();
    let unready = bed.kubelet().keep_unready(named("db-1"));
    bed.apply(anywhere(statefulset("db", 2)));
    let pods = bed.wait_pods("db", "running", |pods| {
        pods.len() == 2 && pods[1].condition("Ready") == "False"
    });
    let lag = Lag::to(&bed);
    let slow = Guard::with().kubeconfig(lag.kubeconfig()).spawn(&bed);
    let _guards = register_two(&bed, [Guard::with().spawn(&bed), slow]);

    // A guard that has never looked at the record would not read it.
    assert_evicted(&bed.user("bob").evict_dry_run(&pods[1]));
    lag.hold_requests(READ_RECORD);
    lag.hold_replies(READ_POD);
    let reply = thread::scope(|scope| {
        let reply = scope.spawn(|| bed.user("bob").evict(&pods[1]));
        lag.wait_until_holding(2);
        unready.release();
        wait_for_answer(&bed, &pods[0], "");
        clear_in_vain(&bed, &pods[0]);
        lag.release();
        reply.join().unwrap()
    });

    assert_refused(&reply, "MinReplicas");
}

#[test]
fn a_replica_cut_off_from_its_watches_stops_clearing_pods() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(deployment("web", 2)));
    let (lag, guard) = lagging_guard(&bed);

    lag.hold_watches();
    wait_until("the cache to age", || guard.metric("evictwise_guard_staleness_seconds") > 45.0);
    let reply = bed.evict(&pods[0]);
    assert_refused(&reply, "Unavailable");
    assert!(reply.message().contains("its watches may be"), "{reply:?}");
    assert!(guard.admin().get("/readyz").is_success(), "an unready guard would fail open");
    assert!(guard.closes_connections(), "retries would never reach another replica");

    lag.release();
    evict_when_allowed(&bed, &pods[0]);
    assert!(!guard.closes_connections());
}

#[test]
fn a_silent_api_server_gets_unavailable_before_the_timeout_but_only_from_an_enforcing_guard() {
    let bed = two_nodes();
    bed.start(anywhere(statefulset("db", 2)));
    bed.annotate("pod", "db-1", "evictwise.io/mode", "warn");
    let (lag, guard) = lagging_guard(&bed);
    let ask =
        |pod| guard.endpoint().post("/validate?timeout=1s", review_of(pod).to_string()).success();

    lag.hold_replies(READ_POD);

    let status = &ask("db-0")["response"]["status"];
    assert_eq!(
        (&status["code"], &status["details"]["causes"][0]["reason"]),
        (&json!(429), &json!("Unavailable"))
    );
    // The guard's limit for any one request to the API server would give another reason.
    assert!(status["message"].as_str().unwrap().contains("slow to answer"), "{status}");
    let warned = &ask("db-1")["response"];
    assert_eq!(
        (&warned["allowed"], &warned["auditAnnotations"]["rule"]),
        (&json!(true), &json!("Unavailable"))
    );
    assert_eq!(ledger(&bed), [] as [Value; 0]);
}
