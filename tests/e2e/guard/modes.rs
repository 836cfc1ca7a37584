//! Modes, overrides and the ways out of a hold.

use super::*;

#[test]
fn warn_reports_what_enforce_refuses_and_off_does_nothing() {
    let bed = two_nodes();
    let raised = |name| statefulset(name, 1).annotation("evictwise.io/mode", "enforce");
    let [trial, strict, free] =
        ["trial/db", "strict/db", "free/db"].map(|name| bed.start(raised(name)).remove(0));
    let guard = Guard::with()
        .config(
            "defaults: {mode: warn}
overrides:
- {match: {namespaces: [strict]}, set: {mode: enforce}}
- {match: {namespaces: [free]}, set: {mode: off}}",
        )
        .start(&bed);

    assert_refused(&bed.evict(&strict), "MinReplicas");

    let warned = bed.evict(&trial);
    assert_evicted(&warned);
    assert!(
        warned.warnings().concat().contains("MinReplicas: StatefulSet trial/db has 1 of 1"),
        "{warned:?}"
    );
    assert!(
        wait_for_event(&bed, &trial, "MinReplicas")["message"]
            .as_str()
            .unwrap()
            .starts_with("Allowed")
    );
    assert_eq!(
        guard.metric(r#"evictwise_guard_verdicts_total{verdict="warned",rule="MinReplicas""#),
        1.0
    );

    let unchecked = bed.evict(&free);
    assert_evicted(&unchecked);
    assert_eq!(unchecked.warnings(), [] as [String; 0]);
    assert!(!is_cleared(&bed, &free));
}

#[test]
fn max_hold_is_timed_from_the_first_refusal_across_a_restart() {
    let bed = two_nodes();
    let db = &bed.start_on(statefulset("db", 1), &["a"])[0];
    let other = &bed.start_on(statefulset("other", 1), &["a"])[0];
    bed.cordon("a");
    let mut guard = Guard::with().config("defaults: {maxHold: 1h}").start(&bed);

    assert!(bed.evict(db).message().contains("Keep asking for 1h"));
    wait_until("a second to pass", || {
        let reply = bed.evict_dry_run(db);
        !reply.message().contains("for 1h") && !reply.message().contains("for 59m59s")
    });
    std::fs::write(&guard.config_file, "defaults: {maxHold: 1s}").unwrap();
    guard.restart();

    assert_refused(&bed.evict(other), "MinReplicas");
    assert_evicted(&bed.evict(db));
    let event = wait_for_event_that(&bed, db, |event| event["action"] == "AllowEviction");
    assert!(event["message"].as_str().unwrap().contains("the hold reached maxHold"));
}

#[test]
fn a_doomed_node_holds_briefly_and_an_annotated_one_not_at_all() {
    let bed = Testbed::lease();
    bed.add_nodes(&["spot", "down", "released", "cordoned"]);
    let on = |node: &str| bed.start_on(statefulset(node, 1), &[node]).remove(0);
    let [spot, down, released, cordoned] = ["spot", "down", "released", "cordoned"].map(on);
    bed.taint("spot", "aws-node-termination-handler/spot-itn=x:NoSchedule");
    bed.patch_status("node", "down", node("down").node_ready(false).json()["status"].take());
    bed.annotate("node", "released", "evictwise.io/mode", "off");
    bed.cordon("cordoned");
    let _guard =
        Guard::with().config("{ignoreAnnotations: true, holds: {doomedNode: 1s}}").start(&bed);

    assert_evicted(&bed.evict(&released));
    for pod in [&cordoned, &spot, &down] {
        assert_refused(&bed.evict(pod), "MinReplicas");
    }
    evict_when_allowed(&bed, &spot);
    evict_when_allowed(&bed, &down);
    assert_refused(&bed.evict(&cordoned), "MinReplicas");
}

#[test]
fn a_held_drain_shows_in_the_metrics_until_its_pod_goes() {
    const HELD: &str = "evictwise_guard_drain_held_seconds";
    let bed = two_nodes();
    let db = &bed.start_on(statefulset("db", 1), &["a"])[0];
    bed.cordon("a");
    let guard = Guard::with().config("holds: {forgetAfter: 4s}").start(&bed);
    assert_eq!(guard.metric(HELD), 0.0);

    wait_until("the hold to show", || {
        assert_refused(&bed.evict(db), "MinReplicas");
        guard.metric(HELD) >= 1.0
            && guard.metric(r#"evictwise_guard_held_pods{rule="MinReplicas"}"#) == 1.0
    });

    bed.delete("pod", db);
    wait_until("the hold to end", || {
        guard.metric(HELD) + guard.metric("evictwise_guard_held_pods") == 0.0
    });
}
