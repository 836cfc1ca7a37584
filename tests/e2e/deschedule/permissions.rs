//! Running under the role that upstream's chart grants.

use super::*;

/// A service account with read access to what upstream reads, and the further rules.
fn account_with(bed: &Testbed, further: Value) -> Api {
    let read = ["get", "list", "watch"];
    let mut rules = vec![
        json!({"apiGroups": [""], "resources": ["nodes", "namespaces", "pods", "persistentvolumeclaims"], "verbs": read}),
        json!({"apiGroups": ["scheduling.k8s.io"], "resources": ["priorityclasses"], "verbs": read}),
        json!({"apiGroups": ["policy"], "resources": ["poddisruptionbudgets"], "verbs": read}),
    ];
    rules.extend(further.as_array().unwrap().iter().cloned());
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, "narrow");
    bed.apply(rbac("ClusterRole").set("/rules", rules));
    bed.apply(rbac("ClusterRoleBinding").merge(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "narrow"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": "descheduler"}],
    })));
    let account = bed.service_account("kube-system/descheduler");
    wait_until("the role to apply", || account.request("GET", "/api/v1/nodes", None).is_success());
    account
}

#[test]
fn under_upstream_s_role_it_still_moves_pods_and_prints_the_rules_it_lacks() {
    let (bed, pods) = with_duplicates();
    let alone = bed.start_on(deployment("alone", 1), &["a"]);
    let leases = |verbs: Value| json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs});
    let mut own_lease = leases(json!(["get", "patch", "delete"]));
    own_lease["resourceNames"] = json!(["descheduler"]);
    let account = account_with(
        &bed,
        json!([
            {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]},
            {"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["create", "update"]},
            leases(json!(["create", "update"])),
            own_lease,
        ]),
    );

    let descheduler =
        Descheduler::start(&account, duplicates(), "--descheduling-interval 200ms --leader-elect");
    wait_spread(&bed, "web");
    bed.wait_ready("web", 2);
    descheduler.wait_cycles(2);
    let rule = "- apiGroups: [\"apps\"]\n  resources: [\"deployments\", \"replicasets\", \"statefulsets\"]\n  verbs: [\"list\", \"watch\"]";
    assert_eq!(descheduler.stderr().matches(rule).count(), 1, "{}", descheduler.stderr());
    assert_eq!(gone(&bed, &pods), 1);
    assert_eq!(
        bed.get("lease", "kube-system/descheduler")["metadata"]["ownerReferences"][0]["kind"],
        "ServiceAccount"
    );
    drop(descheduler);

    bed.taint("a", "old=true:NoSchedule");
    bed.sync_scheduler();
    deschedule(&account, policy("RemovePodsViolatingNodeTaints", json!({})), "");
    assert_eq!((gone(&bed, &pods), gone(&bed, &alone)), (2, 0));
}

#[test]
fn without_leave_to_evict_a_single_run_fails_and_names_the_rule() {
    let (bed, _) = with_duplicates();
    let account = account_with(&bed, json!([]));
    let output = run(&mut descheduler_command(&account, duplicates()));
    assert_eq!(output.code, Some(1), "{}", output.stderr);
    assert_holds(&output.stderr, "resources: [\"pods/eviction\"]\n  verbs: [\"create\"]");

    // The Lease is needed first, since an hourly limit cannot hold without it.
    let limited = duplicates().set("maxNoOfPodsToEvictPerHour", 5);
    let output = run(&mut descheduler_command(&account, limited));
    assert_eq!(output.code, Some(1), "{}", output.stderr);
    assert_holds(&output.stderr, "maxNoOfPodsToEvictPerHour cannot be counted");
    assert_holds(&output.stderr, "Add to its role:\n- apiGroups: [\"coordination.k8s.io\"]");
}

#[test]
fn a_namespace_that_forbids_evictions_fails_a_run_only_once_the_others_are_done() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    bed.start_on(deployment("closed/web", 2), &["a", "a"]);
    let apps = (0..5).map(|index| deployment(&format!("app{index}"), 2));
    let pods = Vec::from_iter(apps.flat_map(|app| bed.start_on(app, &["a", "a"])));
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, "default/evict");
    let rule = json!({"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]});
    bed.apply(rbac("Role").set("/rules", json!([rule])));
    bed.apply(rbac("RoleBinding").merge(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "evict"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": "descheduler"}],
    })));
    let account = account_with(&bed, json!([]));
    wait_until("the role to apply", || account.evict_dry_run(&pods[0]).is_success());
    bed.taint("a", "old:NoSchedule");
    bed.sync_scheduler();

    let policy = policy("RemovePodsViolatingNodeTaints", json!({}));
    let output = run(&mut descheduler_command(&account, policy));
    assert_eq!(output.code, Some(1), "{}", output.stderr);
    assert!(gone(&bed, &pods) >= 5, "{}", output.stderr);
}
