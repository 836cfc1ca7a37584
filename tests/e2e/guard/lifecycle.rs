//! Starting, reloading, tidying up and stopping.

use std::{fs, thread};

use super::*;
use crate::cluster::grant;

#[test]
fn it_is_ready_only_once_synced_and_refuses_until_then() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(deployment("web", 2)));
    let trial = &bed.start(statefulset("trial/db", 1))[0];
    let lag = Lag::to(&bed);
    lag.hold_replies("GET /apis/apps/v1/replicasets");
    let config = "overrides: [{match: {namespaces: [trial]}, set: {mode: warn}}]";
    let guard = Guard::with().config(config).kubeconfig(lag.kubeconfig()).spawn(&bed);
    bed.register_webhooks([guard.webhook()]);
    guard.process.wait_until("the probes", || guard.admin().get("/healthz").is_success());

    assert_eq!(guard.admin().get("/readyz").status, 503);
    assert_eq!(guard.metric("evictwise_guard_ready"), 0.0);
    assert_refused(&bed.evict(&pods[0]), "Unavailable");
    assert_evicted(&bed.evict(trial));

    lag.release();
    guard.wait_ready();
    assert_evicted(&bed.evict(&pods[0]));
}

#[test]
fn on_sigterm_it_fails_readiness_and_keeps_serving() {
    let bed = two_nodes();
    let db = &bed.start(statefulset("db", 1))[0];
    let guard = Guard::with().arg("--shutdown-delay=1h").start(&bed);
    assert!(!guard.closes_connections());

    guard.process.signal(Signal::TERM);

    wait_until("readiness to fail", || guard.admin().get("/readyz").status == 503);
    assert_refused(&bed.evict(db), "MinReplicas");
    assert!(guard.admin().get("/healthz").is_success());
    assert!(guard.closes_connections());
}

#[test]
fn after_the_delay_it_closes_its_port_and_finishes_what_is_in_flight() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(deployment("web", 2)));
    let lag = Lag::to(&bed);
    let guard = Guard::with().arg("--shutdown-delay=0s").kubeconfig(lag.kubeconfig()).start(&bed);

    lag.hold_requests(CREATE_LEASE);
    thread::scope(|scope| {
        let reply = scope.spawn(|| bed.evict(&pods[0]));
        lag.wait_until_holding(1);
        guard.process.signal(Signal::TERM);
        wait_until("the port to close", || guard.endpoint().get("/").status == 0);
        lag.release();
        assert_evicted(&reply.join().unwrap());
    });

    guard.process.wait().success();
    assert_eq!(guard.audit()[0]["verdict"], "allowed");
}

#[test]
fn the_configuration_reloads_and_a_broken_one_leaves_the_last_good_one() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(statefulset("db", 2)));
    let guard = Guard::start(&bed);
    let valid = || guard.metric("evictwise_guard_config_valid");
    let save = |text: &str| fs::rename(bed.file("new.yaml", text), &guard.config_file).unwrap();
    wait_for_answer(&bed, &pods[0], "");

    save("defaults:\n  minReplicas: 3\n");
    wait_for_answer(&bed, &pods[0], "MinReplicas");

    save("defaults:\n  minReplicas: two\n");
    guard.process.wait_for_log("guard.yaml:2: defaults.minReplicas: expected a whole number");
    assert_eq!(valid(), 0.0);
    assert_refused(&bed.evict(&pods[0]), "MinReplicas");

    save("defaults:\n  minReplicas: 2\n");
    evict_when_allowed(&bed, &pods[0]);
    assert_eq!(valid(), 1.0);
}

#[test]
fn expired_records_are_deleted_and_others_still_count() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(deployment("shop/web", 2)));
    let record = |name: &str, until: &str| {
        let state = format!(
            r#"{{"workload":{{"namespace":"shop","name":"web","kind":"Deployment","group":"apps"}},"cleared":{{"{}":"{until}"}}}}"#,
            pods[0].uid()
        );
        object("coordination.k8s.io/v1", "Lease", &format!("{NAMESPACE}/{name}"))
            .label("evictwise.io/record", "ledger")
            .annotation("evictwise.io/version", "1")
            .annotation("evictwise.io/state", &state)
    };
    let current = bed.apply(record("ledger-shop-web-f9619453820f6489", "2999-01-01T00:00:00Z"));
    let spent = bed.apply(record("ledger-spent", "2020-01-01T00:00:00Z"));
    let _guard = Guard::start(&bed);

    bed.wait_gone("lease", &spent);
    assert_refused(&bed.evict_dry_run(&pods[1]), "MinReplicas");

    bed.annotate("lease", &current, "evictwise.io/state", "{");
    let reply = bed.evict(&pods[0]);
    assert_refused(&reply, "Unavailable");
    assert!(reply.message().contains("it is damaged"), "{reply:?}");
}

#[test]
fn a_missing_permission_is_named_and_records_go_with_the_service_account() {
    let bed = two_nodes();
    let pods = bed.start(anywhere(deployment("web", 2)));
    let read = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]});
    let write = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create", "update", "delete"]});
    let account = grant(&bed, "guard", json!([read]), "list pods");
    let guard = Guard::with().kubeconfig(account.kubeconfig()).namespace("default").start(&bed);

    let reply = bed.evict(&pods[0]);
    assert_refused(&reply, "Unavailable");
    let missing = "may not create leases.coordination.k8s.io in namespace default";
    assert!(reply.message().contains(missing), "{reply:?}");
    guard.process.wait_for_log(missing);

    grant(&bed, "guard", json!([read, write]), "create leases");
    evict_when_allowed(&bed, &pods[0]);
    assert!(is_cleared(&bed, &pods[0]));

    guard.process.kill();
    bed.delete("serviceaccount", "guard");
    wait_until("the record to be collected", || ledger(&bed).is_empty());
}
