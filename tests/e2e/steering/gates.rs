//! No pod stays gated, and none is kept from being created.

use super::*;
use crate::cluster::grant;

fn gated(name: &str, gates: &[&str]) -> Object {
    let gates = Vec::from_iter(gates.iter().map(|name| json!({"name": name})));
    pod(name).pod_spec(json!({"schedulingGates": gates}))
}

#[track_caller]
fn wait_only_ours_removed(bed: &Testbed) {
    bed.wait_object("pod", "ours", |pod| pod.is_ready());
    let both = bed.wait_object("pod", "both", |pod| gates_of(pod) == ["example.com/quota"]);
    assert!(both["status"]["nominatedNodeName"].is_null());
}

fn with_gated_pods() -> Testbed {
    let bed = with_shunned_nodes();
    bed.apply_all([gated("ours", &[GATE]), gated("both", &[GATE, "example.com/quota"])]);
    bed
}

#[test]
fn a_guard_that_starts_removes_our_gates_and_no_others() {
    let bed = with_gated_pods();
    let _guard = Guard::with().spawn(&bed);
    wait_only_ours_removed(&bed);
}

#[test]
fn cleanup_removes_our_gates_and_no_others() {
    let bed = with_gated_pods();
    let said = run(bed
        .command(env!("CARGO_BIN_EXE_evictwise"))
        .args(["cleanup", "--namespace=evictwise"]))
    .success();
    assert!(said.contains("Steering gates removed: 2."), "{said}");
    wait_only_ours_removed(&bed);
}

#[test]
fn a_descheduler_removes_overdue_gates() {
    let bed = with_gated_pods();
    let _descheduler = Descheduler::start(&bed, preferred_node(), "--descheduling-interval=1s");
    wait_only_ours_removed(&bed);
}

#[test]
fn a_pod_that_cannot_be_nominated_is_let_go_at_the_deadline() {
    let bed = with_shunned_nodes();
    let web = bed.start_on(deployment("web", 2), &["a", "a"]);
    bed.cordon("b");
    store_intents(&bed, &[(&web[0], "x")]);
    let read = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]});
    let write = json!({"apiGroups": ["*"], "resources": ["leases", "pods"], "verbs": ["create", "update", "patch"]});
    let account = grant(&bed, "guard", json!([read, write]), "patch pods");
    let guard = Guard::with().kubeconfig(account.kubeconfig()).start_steering(&bed);

    evict_steered(&bed, &web[0]);
    wait_ungated(&guard, "overdue");
    wait_on(&bed, "web", &["a", "a"]);
    guard.process.wait_for_log("pods/status");
}

#[test]
fn whatever_mutate_is_sent_it_allows_and_changes_nothing() {
    let bed = Testbed::lease();
    let guard = Guard::start(&bed);
    let odd = json!({"request": {"uid": "u", "operation": "CREATE", "object": 5}}).to_string();
    for body in [String::new(), "{".to_owned(), "[]".to_owned(), "[".repeat(100_000), odd] {
        let response = guard.endpoint().post("/mutate", body).success()["response"].take();
        assert!(response["allowed"] == true && response["patch"].is_null(), "{response}");
    }
}

#[test]
fn after_a_restore_of_etcd_a_replica_that_saw_no_eviction_gates_for_new_intents() {
    let bed = with_shunned_nodes();
    let [before, after] =
        ["before", "after"].map(|app| bed.start_on(deployment(app, 1), &["a"]).remove(0));
    let _guard = Guard::with().start_steering(&bed);
    let wait_gating = |old: &Value| {
        store_intents(&bed, &[(old, "x")]);
        let new = pod("new").set("/metadata/ownerReferences", json!([old.controller()])).json();
        wait_until("a replacement to be gated", || {
            let path = "/api/v1/namespaces/default/pods?dryRun=All";
            gates_of(&bed.request("POST", path, Some(&new)).body) == [GATE]
        });
    };
    bed.restore_etcd_after(|| {
        for write in 0..300 {
            bed.annotate("node", "a", "write", &write.to_string());
        }
        wait_gating(&before);
    });
    wait_gating(&after);
}
