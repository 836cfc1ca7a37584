//! Running at intervals.

use super::*;

#[test]
fn metrics_and_health_are_served_over_https_under_upstream_s_names() {
    let (bed, _) = with_duplicates();
    let descheduler = Descheduler::start(&bed, duplicates(), "--descheduling-interval 200ms");
    wait_spread(&bed, "web");
    descheduler.wait_cycles(2);

    assert_eq!(descheduler.fetch("/healthz").success(), "ok");
    let metrics = descheduler.metrics();
    let evicted = r#"{namespace="default",node="a",profile="main",result="success",strategy="RemoveDuplicates"} 1"#;
    for series in [
        &format!("descheduler_pods_evicted_total{evicted}"),
        &format!("descheduler_pods_evicted{evicted}"),
        "descheduler_loop_duration_seconds_count ",
        "descheduler_descheduler_loop_duration_seconds_count ",
        r#"descheduler_strategy_duration_seconds_count{profile="main",strategy="RemoveDuplicates"}"#,
        "descheduler_descheduler_strategy_duration_seconds_bucket{",
        "descheduler_build_info{",
    ] {
        assert_holds(&metrics, &format!("\n{series}"));
    }

    descheduler.signal(Signal::TERM);
    descheduler.wait().success();
}

#[test]
fn a_changed_policy_takes_effect_and_a_broken_one_leaves_the_last_good_one() {
    let (bed, pods) = with_duplicates();
    let descheduler = Descheduler::start(
        &bed,
        policy("RemoveFailedPods", json!({})),
        "--descheduling-interval 100ms",
    );
    descheduler.wait_cycles(2);
    assert_eq!(gone(&bed, &pods), 0);

    descheduler.replace_policy(duplicates());
    wait_spread(&bed, "web");

    descheduler
        .replace_policy(policy("RemoveDuplicates", json!({"namespace": {"exclude": ["default"]}})));
    descheduler.wait_for_log("did you mean `namespaces`?");
    assert_holds(&descheduler.metrics(), "evictwise_descheduler_config_valid{file=\"policy\"} 0");
    let later = bed.apply_on(deployment("api", 2), &["a", "a"]);
    wait_spread(&bed, later.name());
    assert_eq!(descheduler.stderr().matches("did you mean").count(), 1);
}

#[test]
fn a_node_that_opens_starts_a_cycle_long_before_the_interval() {
    let bed = Testbed::lease();
    bed.apply_all([node("a"), node("b").cordoned()]);
    let pods = bed.start_on(deployment("web", 2), &["a", "a"]);
    let descheduler =
        Descheduler::start(&bed, duplicates(), "--descheduling-interval 24h --disable-metrics");
    descheduler.wait_cycles(1);
    assert_eq!(gone(&bed, &pods), 0);
    assert_holds(&descheduler.fetch("/metrics").stderr, "NotFound");

    bed.uncordon("b");
    wait_spread(&bed, "web");
}

#[test]
fn cycles_in_quick_succession_never_take_down_both_replicas() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    let pods = bed.start_on(deployment("web", 2), &["a", "a"]);
    let ready = bed.watch_ready("web");
    bed.taint("a", "old=true:NoSchedule");
    bed.sync_scheduler();

    let _descheduler = Descheduler::start(
        &bed,
        policy("RemovePodsViolatingNodeTaints", json!({})),
        "--descheduling-interval 1ms",
    );

    wait_until("both pods to move", || gone(&bed, &pods) == 2);
    bed.wait_ready("web", 2);
    assert_eq!(ready.lowest(), 1);
}
