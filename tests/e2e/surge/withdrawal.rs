//! Surges that do not get their replacement.

use super::*;
use crate::cluster::grant;

#[test]
fn a_replacement_that_never_turns_ready_is_withdrawn_at_the_deadline() {
    let (bed, [old]) = lone_pods([deployment("web", 1)]);
    let keeper = bed.apply(object("v1", "ConfigMap", "keeper"));
    let mut owners = old["metadata"]["ownerReferences"].as_array().unwrap().clone();
    owners.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "keeper", "uid": keeper.uid(), "blockOwnerDeletion": true}));
    bed.patch("pod", &old, json!({"metadata": {"ownerReferences": owners}}));
    bed.cordon("a");
    let guard =
        Guard::with().config("defaults: {surgeDeadline: 2s}\nsurges: {backOff: 1h}").start(&bed);
    let (ready, _stall) = (bed.watch_ready("web"), stall_replacements(&bed, &old));

    start_surge(&bed, &old);

    assert!(wait_for_event(&bed, "web", "SurgeFailed").contains("at the deadline"));
    let back = wait_given_back(&bed, &old);
    let mut owners_now = back["metadata"]["ownerReferences"].as_array().unwrap().clone();
    owners_now.sort_by_key(|owner| owner["kind"] == "ConfigMap");
    assert_eq!(owners_now, owners);
    assert_eq!(ready.history(), [1]);
    wait_for_metric(&guard, r#"surges_total{result="failed"}"#, 1);
    wait_for_obstacle(&bed, &old, "the last surge was withdrawn (at the deadline");
    assert_eq!(bed.evict(&old).cause(), "MinReplicas");
}

#[test]
fn after_the_back_off_a_caller_gets_another_attempt() {
    let (bed, [old]) = lone_pods([deployment("web", 1)]);
    bed.cordon("a");
    let _guard = Guard::with().config("surges: {backOff: 1s}").start(&bed);
    let stall = stall_replacements(&bed, &old);
    start_surge(&bed, &old);
    let new = replacement_of(&bed, &old);
    pass_deadline(&bed, &old);
    let message = wait_for_event(&bed, "web", "SurgeFailed");
    assert!(message.contains(&format!("replacement {} on node b was", new.name())), "{message}");
    wait_given_back(&bed, &old);

    // A lagging cache may still answer `Surging` about the first attempt.
    wait_until("another attempt", || {
        start_surge(&bed, &old);
        is_released(&bed.get("pod", &old))
    });
    stall.release();
    wait_replaced(&bed, &old);
}

#[test]
fn after_max_hold_a_pod_that_its_budget_holds_is_still_surged() {
    let (bed, [old]) = lone_pods([deployment("web", 1).annotation("evictwise.io/surge", "false")]);
    bed.apply(budget("web").min_available(1));
    bed.wait_object("pdb", "web", |budget| budget["status"]["currentHealthy"] == 1);
    bed.cordon("a");
    let _guard = Guard::with().config("defaults: {maxHold: 1s}").start(&bed);
    wait_until("the hold to run out", || bed.evict(&old).cause() == "DisruptionBudget");

    bed.annotate("pod", &old, "evictwise.io/surge", "true");

    start_surge(&bed, &old);
    wait_replaced(&bed, &old);
}

#[test]
fn a_replica_set_that_was_made_anew_takes_the_pod_back() {
    let Stalled { bed, old, new, ready, guard: _guard, stall: _stall } =
        stalled(deployment("web", 1));
    let first = &old["metadata"]["ownerReferences"][0];
    bed.delete("replicaset", first["name"].as_str().unwrap());
    bed.wait_gone("pod", &new);
    replacement_of(&bed, &old);

    pass_deadline(&bed, &old);

    let second = &wait_given_back(&bed, &old)["metadata"]["ownerReferences"][0];
    assert_eq!(second["name"], first["name"]);
    assert_ne!(second["uid"], first["uid"]);
    assert_eq!(ready.history(), [1]);
}

#[test]
fn after_a_bad_rollout_emptied_its_replica_set_the_pod_stays_released_and_raises_an_alert() {
    let eager = deployment("web", 1).set("/spec/strategy/rollingUpdate/maxUnavailable", 1);
    let Stalled { bed, old, new, ready, guard, stall } = stalled(eager);
    bed.patch("deployment", "web", new_image("broken"));
    bed.wait_gone("pod", &new);

    pass_deadline(&bed, &old);

    assert!(wait_for_event(&bed, "web", "SurgeStuck").contains("its ReplicaSet would not keep it"));
    wait_for_metric(&guard, "surges_stuck", 1);
    assert_left_released(&bed, &old, "its ReplicaSet would not keep it");
    assert_eq!(bed.evict(&old).cause(), "Surging");

    stall.release();
    wait_replaced(&bed, &old);
    wait_for_metric(&guard, "surges_stuck", 0);
    assert_eq!(ready.lowest(), 1);
}

#[test]
fn a_pod_whose_eviction_has_been_cleared_is_not_given_back() {
    let Stalled { bed, old, new, guard, stall, .. } = stalled(deployment("web", 1));
    // The guard allows the eviction, and a second webhook keeps it from happening.
    let down = Webhook::at(free_port(), &guard.certificate).only_user("guard");
    bed.register_webhooks([guard.webhook(), down]);
    stall.release();
    wait_until("the pod to be cleared", || is_cleared(&bed, &old));
    let _relapse = stall_replacements(&bed, &old);
    bed.wait_object("pod", &new, |pod| !pod.is_ready());

    pass_deadline(&bed, &old);

    assert_left_released(&bed, &old, "its eviction has been allowed, and may yet happen");
}

#[test]
fn a_pod_that_is_being_given_back_is_not_evicted_even_if_its_replacement_turns_ready() {
    let Stalled { bed, old, new, ready, stall, guard: _guard } = stalled(deployment("web", 1));
    bed.controller_manager().signal(Signal::STOP);
    pass_deadline(&bed, &old);
    bed.wait_object("pod", &old, |pod| !is_released(pod));
    stall.release();
    bed.wait_ready("web", 2);

    let (reply, is_listed) = (bed.evict(&old), is_cleared(&bed, &new));
    bed.controller_manager().signal(Signal::CONT);

    assert_eq!((reply.status, is_listed), (429, true));
    bed.wait_pods("web", "one owned pod", |pods| matches!(pods, [pod] if !is_released(pod)));
    assert_eq!(ready.lowest(), 1);
}

#[test]
fn with_a_ready_replacement_the_surge_is_finished_and_not_undone() {
    let slow = deployment("web", 1).set("/spec/minReadySeconds", 500);
    let Stalled { bed, old, new, ready, stall, guard: _guard } = stalled(slow);
    stall.release();
    bed.wait_ready("web", 2);

    pass_deadline(&bed, &old);

    assert_left_released(&bed, &old, "its replacement is Ready");
    assert_eq!(bed.evict(&old).cause(), "Surging");
    bed.patch("deployment", "web", json!({"spec": {"minReadySeconds": 1}}));
    assert_eq!(wait_replaced(&bed, &old).uid(), new.uid());
    assert_eq!(ready.history(), [1, 2, 1]);
}

#[test]
fn a_full_quota_ends_the_surge_at_once_and_is_named() {
    let (bed, [old]) = lone_pods([deployment("web", 1)]);
    bed.apply(object("v1", "ResourceQuota", "tight").set("/spec/hard/pods", "1"));
    bed.wait_object("resourcequota", "tight", |quota| quota["status"]["used"]["pods"] == "1");
    wait_until("the quota to count", || {
        let path = "/api/v1/namespaces/default/pods?dryRun=All";
        bed.request("POST", path, Some(&pod("extra").json())).message().contains("exceeded quota")
    });
    bed.cordon("a");
    let _guard = Guard::start(&bed);

    start_surge(&bed, &old);

    assert!(wait_for_event(&bed, "web", "SurgeFailed").contains("exceeded quota: tight"));
    wait_given_back(&bed, &old);
    wait_for_obstacle(&bed, &old, "exceeded quota: tight");
}

#[test]
fn anti_affinity_to_itself_in_a_single_zone_is_foreseen() {
    let bed = Testbed::lease();
    bed.apply_all([node("a").zone("z"), node("b").zone("z")]);
    let old = &bed.start_on(deployment("web", 1).anti_affinity("web", ZONE), &["a"])[0];
    bed.cordon("a");
    let _guard = Guard::start(&bed);

    assert_eq!(bed.evict(old).cause(), "MinReplicas");
    let message = wait_for_obstacle(&bed, old, "can run nowhere until this pod has gone");
    assert!(message.contains("1 node with a conflict with the pod's anti-affinity"), "{message}");

    bed.scale("deployment", "web", 2);
    bed.wait_pods("web", "what the guard foresaw", |pods| {
        pods.iter().any(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable")
    });
}

#[test]
fn a_budget_that_its_controller_cannot_work_out_is_foreseen() {
    let (bed, [old]) = lone_pods([deployment("web", 1)]);
    bed.apply(budget("web").max_unavailable(0));
    bed.wait_object("pdb", "web", |budget| budget["status"]["currentHealthy"] == 1);
    // A Job has no scale, so the budget keeps its old figures and allows nothing.
    bed.apply(job("migration", 1).pod_label("app", "web"));
    bed.wait_object("pdb", "web", |budget| {
        budget["status"]["conditions"][0]["reason"] == "SyncFailed"
    });
    bed.cordon("a");
    let _guard = Guard::start(&bed);

    assert_eq!(bed.evict(&old).cause(), "MinReplicas");
    wait_for_obstacle(&bed, &old, "disruption budget web allows no eviction");

    // The API server agrees that a second pod would not have helped.
    bed.register_webhooks([]);
    bed.scale("deployment", "web", 2);
    bed.wait_ready("web", 3);
    assert_eq!(bed.evict(&old).cause(), "DisruptionBudget");
}

#[test]
fn one_command_ends_every_surge_after_the_guard_has_gone() {
    let (bed, [slow, quick]) =
        lone_pods([deployment("slow", 1).namespace("shop"), deployment("quick", 1)]);
    bed.cordon("a");
    let guard = Guard::start(&bed);
    let (_stall, brief) = (stall_replacements(&bed, &slow), stall_replacements(&bed, &quick));
    let gauges = [&slow, &quick].map(|pod| bed.watch_ready(app_of(pod)));
    start_surge(&bed, &slow);
    start_surge(&bed, &quick);
    drop(guard);
    bed.register_webhooks([]);
    brief.release();
    bed.wait_ready("quick", 2);

    let mut mistyped = bed.command(env!("CARGO_BIN_EXE_evictwise"));
    let refusal = run(mistyped.args(["undo-surges", "-n", "evictwize"]));
    assert!(
        refusal.code == Some(1) && refusal.stdout.contains(r#"namespaces "evictwize" not found"#),
        "{}",
        refusal.text()
    );
    let text = undo_surges(&bed, "").success();

    assert!(
        text.contains(&format!("shop/{0}: Gave {0} back to ReplicaSet", slow.name())),
        "{text}"
    );
    assert!(text.contains(&format!("default/{}: Evicted", quick.name())), "{text}");
    assert!(!bed.list("pods").iter().any(|pod| is_released(pod) && !pod.is_terminating()));
    wait_given_back(&bed, &slow);
    wait_replaced(&bed, &quick);
    assert_eq!(gauges.map(|gauge| gauge.lowest()), [1, 1]);
    assert_eq!(undo_surges(&bed, "").success(), "Surges ended: 0. Still in flight: 0.\n");
}

#[test]
fn a_pod_that_may_not_be_changed_does_not_keep_the_others_from_being_given_back() {
    let (bed, [barred, free]) = lone_pods([deployment("barred", 1), deployment("free", 1)]);
    bed.cordon("a");
    let guard = Guard::start(&bed);
    let _stalls = [&barred, &free].map(|pod| stall_replacements(&bed, pod));
    start_surge(&bed, &barred);
    start_surge(&bed, &free);
    drop(guard);
    bed.register_webhooks([]);
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create", "update"]},
        {"apiGroups": [""], "resources": ["pods"], "resourceNames": [free.name()], "verbs": ["patch", "delete"]},
    ]);

    let output = undo_surges(&grant(&bed, "undoer", rules, "list pods"), "");

    let left = format!("default/{}: Still in mid-surge: may not patch pods", barred.name());
    assert!(output.code == Some(1) && output.stdout.contains(&left), "{}", output.text());
    wait_given_back(&bed, &free);
}

#[test]
fn a_pod_is_given_back_under_a_policy_that_forbids_bare_pods() {
    let Stalled { bed, old, guard: _guard, stall: _stall, .. } = stalled(deployment("web", 1));
    let admission =
        |kind, spec| object("admissionregistration.k8s.io/v1", kind, "owned").set("/spec", spec);
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["pods"]});
    bed.apply_all([
        admission(
            "ValidatingAdmissionPolicy",
            json!({
                "matchConstraints": {"resourceRules": [rule]},
                "validations": [{"expression": "has(object.metadata.ownerReferences)"}],
            }),
        ),
        admission(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": "owned", "validationActions": ["Deny"]}),
        ),
    ]);
    let creates_bare_pod = || {
        bed.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", Some(&pod("bare").json()))
            .is_success()
    };
    wait_until("the policy to apply", || !creates_bare_pod());

    pass_deadline(&bed, &old);

    assert_eq!(wait_given_back(&bed, &old).controller(), old.controller());
    bed.delete("ValidatingAdmissionPolicyBinding", "owned");
    wait_until("the policy to end", creates_bare_pod);
}

#[test]
fn a_pod_whose_marker_is_removed_is_not_left_behind() {
    let unmark = |bed: &Testbed, pod: &Value| {
        bed.patch("pod", pod, json!({"metadata": {"labels": {MARKER: null}}}));
    };
    let Stalled { bed, old, guard, stall: _stall, .. } = stalled(deployment("web", 1));
    bed.delete("lease", "evictwise/evictwise-guard-surges");
    unmark(&bed, &old);
    bed.wait_object("pod", &old, is_released);

    drop(guard);
    unmark(&bed, &old);
    assert!(undo_surges(&bed, "").success().contains("Surges ended: 1."));
    wait_given_back(&bed, &old);
}
