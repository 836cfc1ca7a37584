//! LowNodeUtilization on measured load. Requests alone would move nothing in these clusters.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::*;

fn low_utilization(resource: &str, source: Value) -> PolicyFile {
    let args = json!({"thresholds": {resource: 20}, "targetThresholds": {resource: 50}, "metricsUtilization": source});
    policy("LowNodeUtilization", args)
}

fn by_prometheus(provider: Value, query: &str) -> PolicyFile {
    low_utilization(
        "MetricResource",
        json!({"source": "Prometheus", "prometheus": {"query": query}}),
    )
    .set("metricsProviders", json!([{"source": "Prometheus", "prometheus": provider}]))
}

#[test]
fn usage_from_metrics_server_moves_a_pod_off_the_busy_node() {
    let (bed, pods) = with_duplicates();
    let policy = low_utilization("cpu", json!({"source": "KubernetesMetrics"}));
    assert_holds(&deschedule(&bed, &policy, ""), "is metrics-server running?");
    assert_eq!(gone(&bed, &pods), 0);

    define_metrics_api(&bed);
    let metrics =
        |kind, name: &str, fields| object("metrics.k8s.io/v1beta1", kind, name).merge(fields);
    for (node, cpu) in [("a", "3000000123n"), ("b", "40m")] {
        bed.apply(metrics(
            "NodeMetrics",
            node,
            json!({"usage": {"cpu": cpu, "memory": "1048576Ki"}}),
        ));
    }
    for pod in &pods {
        let containers = json!([{"usage": {"cpu": "1400000u", "memory": "90Mi"}}, {"usage": {"cpu": "50m", "memory": "0"}}]);
        bed.apply(metrics("PodMetrics", &pod.full_name(), json!({"containers": containers})));
    }
    let log = deschedule(&bed, &policy, "");
    assert_eq!(gone(&bed, &pods), 1, "{log}");
    wait_spread(&bed, "web");
}

#[test]
fn usage_from_a_real_prometheus_over_tls_moves_a_pod_off_the_busy_node() {
    let certificate = Certificate::loopback(&[]);
    let record = |node, share| json!({"record": "node:load", "expr": format!("vector({share})"), "labels": {"instance": node}});
    let files = [
        (
            "rules.yaml",
            json!({"groups": [{"name": "load", "interval": "200ms", "rules": [record("a", 0.8), record("b", 0.05)]}]}),
        ),
        ("prometheus.yaml", json!({"rule_files": ["rules.yaml"]})),
        (
            "web.yaml",
            json!({"tls_server_config": {"cert_file": certificate.cert_file, "key_file": certificate.key_file}}),
        ),
    ];
    let (prometheus, port) =
        prometheus(&files, &["--web.config.file=web.yaml", "--web.route-prefix=/monitoring"]);
    let (bed, pods) = with_duplicates();
    let provider = json!({"url": format!("https://127.0.0.1:{port}/monitoring")});
    let cycle = |query: &str, trusted: &Certificate| {
        let output = run(descheduler_command(&bed, by_prometheus(provider.clone(), query))
            .env("SSL_CERT_FILE", &trusted.ca_file));
        assert_eq!(output.code, Some(0), "{}", output.stderr);
        output.stderr
    };
    prometheus.wait_until("both samples", || {
        cycle("sum by (instance) (node:load) * 100 == 5", &certificate).contains("not from 0 to 1")
    });

    assert_holds(&cycle("node:load{", &certificate), "parse error");
    assert_holds(&cycle("node:load", &Certificate::loopback(&[])), "invalid peer certificate");
    assert_eq!(gone(&bed, &pods), 0);

    let log = cycle(r#"node:load{instance=~"a|b|x&y#"} + 0.01"#, &certificate);
    assert_eq!(gone(&bed, &pods), 1, "{log}");
    wait_spread(&bed, "web");
}

#[test]
fn the_token_in_the_secret_goes_to_prometheus_and_not_to_the_log() {
    let (bed, _) = with_duplicates();
    bed.apply(
        object("v1", "Secret", "monitoring/reader")
            .merge(json!({"stringData": {"prometheusAuthToken": "s3same\n"}})),
    );
    let gateway = TcpListener::bind("127.0.0.1:0").unwrap();
    let provider = json!({
        "url": format!("http://{}", gateway.local_addr().unwrap()),
        "authToken": {"secretReference": {"namespace": "monitoring", "name": "reader"}},
    });
    let request = std::thread::spawn(move || {
        let (mut stream, _) = gateway.accept().unwrap();
        let head: Vec<_> = BufReader::new(&stream)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        stream.write_all(b"HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n").unwrap();
        head.join("\n")
    });

    let log = deschedule(&bed, by_prometheus(provider, "up"), "-v 10");

    assert_holds(&log, "401 Unauthorized");
    assert_holds(&request.join().unwrap(), "authorization: Bearer s3same");
    assert!(!log.contains("s3same"));
}
