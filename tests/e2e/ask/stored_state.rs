//! Live answers take in what the guard has published, what has been learned, and quotas.

use evictwise_testbed::*;

use super::*;
use crate::cluster::grant;
use crate::support::descheduler::{deschedule, policy};
use crate::support::guard::{Guard, NAMESPACE, wait_for_answer};

const RECORD: &str = "evictwise-guard-configuration";

/// A lone replica on `a`, and the empty node `b`.
fn lone_replica() -> (Testbed, Value) {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    let web = bed.start_on(deployment("web", 1), &["a"]).remove(0);
    (bed, web)
}

/// What `check-drain a` says of the node's only pod.
fn drained(user: &Api, flags: &str) -> Value {
    report(&mut live(user, &format!("check-drain a {flags}"))).0["nodes"][0]["pods"][0].take()
}

fn store(bed: &Testbed, lease: &str, state: impl ToString) {
    let lease = object("coordination.k8s.io/v1", "Lease", lease);
    let lease = lease.annotation("evictwise.io/version", "1");
    bed.apply(lease.annotation("evictwise.io/state", &state.to_string()));
}

#[test]
fn the_running_guard_s_flags_and_configuration_apply_with_no_flag() {
    let (bed, web) = lone_replica();
    bed.cordon("a");
    assert_eq!(drained(&bed, "")["fate"], "surged");

    let guard = Guard::with().arg("--no-surge").start(&bed);
    let held = drained(&bed, "");
    assert_eq!(held["fate"], "held");
    let refusal = wait_for_answer(&bed, &web, "MinReplicas");
    assert!(refusal.message().contains(held["reason"].as_str().unwrap()), "{held}");

    std::fs::write(&guard.config_file, "defaults: {minReplicas: 1}").unwrap();
    wait_for_answer(&bed, &web, "");
    wait_until("the new configuration to show", || drained(&bed, "")["fate"] == "outage");
    let given = format!("--guard-config {}", scratch_file("guard.yaml", "{}"));
    assert_eq!(drained(&bed, &given)["fate"], "held");

    let only_list = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]);
    let (check, _) =
        report(&mut live(&grant(&bed, "lister", only_list, "list pods"), "check-drain a"));
    assert_eq!(check["nodes"][0]["pods"][0]["fate"], "surged");
    assert!(check["warnings"].to_string().contains("may not get leases"), "{check}");
}

#[test]
fn version_1_of_the_guard_s_record_is_read_until_it_expires() {
    let (bed, _) = lone_replica();
    bed.add_namespace(NAMESPACE);
    let record = r#"{"renewed":"WHEN","config":"defaults: {minReplicas: 3}","noSurge":true}"#;
    let lease = format!("{NAMESPACE}/{RECORD}");

    store(&bed, &lease, record.replace("WHEN", &jiff::Timestamp::now().to_string()));
    let reason = drained(&bed, "")["reason"].to_string();
    assert!(
        reason.contains("minReplicas 3") && reason.contains("surge is off in the guard"),
        "{reason}"
    );
    store(&bed, &lease, record.replace("WHEN", "2020-01-01T00:00:00Z"));
    assert_eq!(drained(&bed, "")["fate"], "surged");
}

#[test]
fn a_policy_s_low_floor_does_not_get_past_a_running_guard() {
    let (bed, web) = lone_replica();
    bed.start_on(statefulset("db", 1), &["a"]);
    bed.taint("a", "broken:NoSchedule");
    let guard = Guard::start(&bed);
    let policy = policy("RemovePodsViolatingNodeTaints", json!({"minReplicas": 1}));

    let file = scratch_file("policy.json", &policy);
    let (plan, _) = report(&mut live(&bed, &format!("plan --policy-config-file {file}")));
    assert_eq!(column(items(&plan["moves"]), "name"), [web.name()]);
    assert_eq!(
        (&plan["moves"][0]["surge"], &plan["stays"][0]["code"]),
        (&json!(true), &json!("MinReplicas"))
    );

    let log = deschedule(&bed, policy, "");
    assert!(log.contains("a -> b by a surge") && log.contains("left 1 (MinReplicas)"), "{log}");
    wait_until("the surge to end", || bed.nodes_of("web") == ["b"]);
    assert!(guard.audit().iter().all(|record| record["pod"] != "db-0"));
    let reason = guard.audit()[0]["reason"].to_string();
    assert!(reason.contains("triggered by main/RemovePodsViolatingNodeTaints"), "{reason}");
}

#[test]
fn stored_back_offs_and_returns_apply_to_their_workload_and_not_to_a_namesake() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    bed.add_namespace(NAMESPACE);
    bed.start_on(deployment("web", 2).cpu("1"), &["a", "a"]);
    let file = scratch_file("policy.json", policy("RemoveDuplicates", json!({})));
    let answers_for = |uid: &str| {
        let now = jiff::Timestamp::now();
        let state = json!({"memory": {"setbacks": [{
            "workload": {"namespace": "default", "name": "web", "kind": "Deployment", "group": "apps"},
            "uid": uid, "seen": now, "futile": 2, "failed": now, "cyclesLeft": 9, "returns": ["a", "a"], "left": [],
        }]}});
        for program in ["guard", "descheduler"] {
            store(&bed, &format!("{NAMESPACE}/evictwise-{program}-outcomes"), &state);
        }
        let (plan, _) = report(&mut live(&bed, &format!("plan --policy-config-file {file}")));
        let (explanation, _) = report(&mut live(&bed, "explain deployment/web"));
        json!([
            items(&plan["moves"]).len(),
            plan["stays"][0]["code"],
            explanation["pods"][0]["rule"]
        ])
    };

    assert_eq!(answers_for(bed.get("deployment", "web").uid()), json!([0, "BackOff", "SameNode"]));
    assert_eq!(answers_for("earlier"), json!([1, null, null]));
}

#[test]
fn check_drain_foretells_that_a_full_quota_fails_the_surge() {
    let (bed, web) = lone_replica();
    let _guard = Guard::start(&bed);
    let set_limit = |pods: &str| {
        bed.apply(object("v1", "ResourceQuota", "tight").set("/spec/hard/pods", pods));
        let counted = json!({"hard": {"pods": pods}, "used": {"pods": "1"}});
        bed.wait_object("resourcequota", "tight", |quota| quota["status"] == counted);
    };
    set_limit("2");
    assert_eq!(drained(&bed, "")["fate"], "surged");
    set_limit("1");
    let held = drained(&bed, "");
    assert_eq!(held["fate"], "held");
    assert!(held["reason"].to_string().contains("ResourceQuota tight"), "{held}");

    wait_until("admission to count the quota", || {
        let path = "/api/v1/namespaces/default/pods?dryRun=All";
        bed.request("POST", path, Some(&pod("extra").json())).message().contains("exceeded quota")
    });
    bed.cordon("a");
    wait_until("the surge to fail", || bed.evict(&web).message().contains("exceeded quota: tight"));
    assert_eq!(bed.nodes_of("web"), ["a"]);
}
