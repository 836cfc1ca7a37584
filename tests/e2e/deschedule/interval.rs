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

    let job = json!({
        "job_name": "descheduler",
        "scheme": "https",
        "scrape_interval": "200ms",
        "tls_config": {"insecure_skip_verify": true},
        "static_configs": [{"targets": [format!("127.0.0.1:{}", descheduler.port)]}],
    });
    let (prometheus, port) =
        prometheus(&[("prometheus.yaml", json!({"scrape_configs": [job]}))], &[]);
    let query = "/api/v1/query?query=descheduler_pods_evicted_total*descheduler_pods_evicted";
    let server = Endpoint::at(port, None);
    prometheus
        .wait_until("a scrape", || server.get(query).body["data"]["result"][0]["value"][1] == "1");

    descheduler.signal(Signal::TERM);
    descheduler.wait().success();
}

#[test]
fn a_given_certificate_is_served_and_metrics_can_be_switched_off() {
    let (bed, certificate) = (Testbed::lease(), Certificate::loopback(&[]));
    let (chain, key) = (certificate.cert_file.display(), certificate.key_file.display());
    let flags = format!(
        "--descheduling-interval 24h --disable-metrics --tls-cert-file {chain} --tls-private-key-file {key}"
    );
    let descheduler = Descheduler::start(&bed, duplicates(), &flags);
    descheduler.wait_for_log("serving HTTPS");

    let server = Endpoint::at(descheduler.port, Some(&certificate));
    assert_eq!(["/healthz", "/metrics"].map(|path| server.get(path).status), [200, 404]);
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
    let descheduler = Descheduler::start(&bed, duplicates(), "--descheduling-interval 24h");
    descheduler.wait_cycles(1);
    assert_eq!(gone(&bed, &pods), 0);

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
