//! Flags as upstream's and kube-better-node's users have them.

use std::process::Command;

use super::*;

const INGRESS_POLICY: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: descheduler-policy
data:
  policy.yaml: |
    apiVersion: descheduler/v1alpha1
    kind: DeschedulerPolicy
    strategies:
      LowNodeUtilization:
        enabled: true
        params:
          namespaces:
            include: [ingress]
          nodeResourceUtilizationThresholds:
            thresholds: {pods: 1}
            targetThresholds: {pods: 1}
";

#[test]
fn a_v1alpha1_config_map_puts_one_ingress_pod_on_each_worker_and_evicts_nothing_else() {
    let bed = Testbed::lease();
    bed.add_nodes(&["a", "b"]);
    let ingress = bed.start_on(deployment("proxy", 2).namespace("ingress"), &["a", "a"]);
    let others = bed.start_on(deployment("shop", 4), &["a"; 4]);
    let ready = bed.watch_ready("ingress/proxy");

    for _ in 0..3 {
        deschedule(&bed, INGRESS_POLICY, "");
        wait_spread(&bed, "ingress/proxy");
        bed.wait_ready("ingress/proxy", 2);
    }

    assert_eq!((gone(&bed, &ingress), gone(&bed, &others), ready.lowest()), (1, 0, 1));
    assert_eq!(
        ready.history().iter().filter(|&&count| count == 1).count(),
        1,
        "one eviction in all"
    );
}

#[test]
fn upstream_s_flags_are_accepted_and_those_without_effect_get_a_notice() {
    let (bed, pods) = with_duplicates();
    let flags = format!(
        "--dry-run=true --v=3 -v 2 --logging-format json --client-connection-kubeconfig {} \
         --client-connection-qps=50 --client-connection-burst 100 --feature-gates=EvictionsInBackground=true,Other=false \
         --descheduling-interval 0s --leader-elect=false --leader-elect-resource-lock=leases --disable-metrics \
         --cert-dir /nowhere --tls-cipher-suites=a,b --tls-curve-preferences=23 --tls-min-version=VersionTLS12 \
         --tls-sni-cert-key=a.crt,a.key --enable-http2 --disable-http2-serving=false --http2-max-streams-per-connection=9 \
         --permit-address-sharing --permit-port-sharing --vmodule=x=4 --log-flush-frequency=1s \
         --log-json-info-buffer-size=1Ki --log-json-split-stream --log-text-info-buffer-size=0 --log-text-split-stream \
         --otel-collector-endpoint=127.0.0.1:1 --otel-transport-ca-cert=ca.crt --otel-service-name=d \
         --otel-trace-namespace=n --otel-sample-rate=0.5 --otel-fallback-no-op-on-error",
        bed.kubeconfig().display()
    );
    let log = deschedule(&bed, duplicates(), &flags);

    let lines: Vec<Value> =
        log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let notices =
        lines.iter().filter(|line| line["message"].as_str().unwrap().contains("has no effect"));
    assert_eq!(notices.count(), 23, "{log}");
    assert_holds(&log, "--otel-collector-endpoint has no effect");
    assert_eq!(gone(&bed, &pods), 0);
}

#[test]
fn a_flag_that_upstream_removed_still_limits_evictions() {
    let (bed, mut pods) = with_duplicates();
    pods.extend(bed.start_on(deployment("api", 2), &["a", "a"]));
    deschedule(&bed, duplicates(), "--node-selector kubernetes.io/hostname=b");
    assert_eq!(gone(&bed, &pods), 0);
    deschedule(&bed, duplicates(), "--max-pods-to-evict-per-node 1");
    assert_eq!(gone(&bed, &pods), 1);
}

#[test]
fn evictwise_is_the_descheduler_when_called_by_that_name() {
    let link = scratch_dir().join("descheduler");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_evictwise"), &link).unwrap();
    let help = |program: &std::path::Path| run(std::process::Command::new(program).arg("--help"));
    assert_eq!(help(&link).success(), help(env!("CARGO_BIN_EXE_descheduler").as_ref()).success());
}

#[test]
fn a_bad_start_names_its_cause_and_evicts_nothing() {
    let (bed, pods) = with_duplicates();
    let guard_config = format!(
        "--guard-config {}",
        bed.file("guard.yaml", "defaults:\n  minReplica: 3").display()
    );
    let unknown_class =
        duplicates().configure("DefaultEvictor", json!({"priorityThreshold": {"name": "gold"}}));
    for (policy, flags, cause) in [
        (
            duplicates().set("namespaces", json!({"exclude": ["default"]})),
            "",
            "namespaces: misplaced; it belongs in the `args`",
        ),
        (unknown_class, "", "PriorityClass \"gold\", which does not exist"),
        (duplicates(), guard_config.as_str(), "guard.yaml:2: defaults: unknown key `minReplica`"),
        (duplicates(), "--leader-elect", "needs --descheduling-interval"),
        (duplicates(), "--descheduling-interval 5", "is not a duration"),
        (duplicates(), "--dry-run false", "false"),
    ] {
        let output = run(descheduler_command(&bed, policy).args(flags.split_whitespace()));
        assert_ne!(output.code, Some(0), "{flags}");
        assert_holds(&output.stderr, cause);
    }
    assert_eq!(gone(&bed, &pods), 0);
    assert_holds(
        &run(Command::new(env!("CARGO_BIN_EXE_descheduler")).arg("version")).success(),
        env!("CARGO_PKG_VERSION"),
    );
}

#[test]
fn the_guard_s_configuration_binds_the_descheduler_without_a_guard() {
    let (bed, pods) = with_duplicates();
    let config = bed.file("guard.yaml", "defaults: {minReplicas: 3}");
    let policy = bed.file("policy.json", duplicates().to_string());
    let mut command = bed.command(env!("CARGO_BIN_EXE_evictwise"));
    command.args(["deschedule", "--secure-port=0", "--policy-config-file"]).arg(policy);

    run(command.arg("--guard-config").arg(&config)).success();
    assert_eq!(gone(&bed, &pods), 0);

    std::fs::write(config, "defaults: {minReplicas: 2}").unwrap();
    run(&mut command).success();
    assert_eq!(gone(&bed, &pods), 1);
}

#[test]
fn better_node_takes_kube_better_node_s_flags_with_one_dash_or_two() {
    let bed = Testbed::lease();
    bed.apply_all([node("a"), node("b").label("pool", "gpu")]);
    let pods = bed.start_on(deployment("train", 2).prefers_node("pool", &["gpu"], 50), &["a", "a"]);
    let better_node = |program: &str, flags: &str| {
        let output = run(bed.command(program).arg("better-node").args(flags.split(' ')));
        assert_eq!(output.code, Some(0), "{}", output.text());
        output.stderr
    };
    let descheduler = env!("CARGO_BIN_EXE_descheduler");

    assert_holds(&better_node(descheduler, "-dry-run -tolerance=49 -v=4"), "evictions=1");
    better_node(descheduler, "-tolerance 50 -v 4");
    better_node(env!("CARGO_BIN_EXE_evictwise"), "--tolerance=50 --dry-run=false --v 2");
    assert_eq!(gone(&bed, &pods), 0);

    better_node(env!("CARGO_BIN_EXE_evictwise"), "-tolerance 49 -dry-run=false");
    wait_spread(&bed, "train");
}
