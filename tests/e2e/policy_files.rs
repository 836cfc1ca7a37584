//! `evictwise policy check` and `policy convert`, which need no cluster.

use std::process::Command;

use evictwise_testbed::*;
use serde_json::{Value, json};

const OLD_VALUES: &str = "\
schedule: '*/10 * * * *'
deschedulerPolicy:
  strategies:
    PodLifeTime:
      enabled: true
      params:
        podLifeTime:
          maxPodLifeTimeSeconds: '600'
          podStatusPhases: [Pending]
";

fn policy(args: &str, input: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_evictwise"));
    Process::spawn_with_input(command.arg("policy").args(args.split(' ')), input).wait()
}

#[test]
fn check_exits_with_1_only_for_a_policy_that_would_be_refused() {
    assert!(policy("check -", OLD_VALUES).success().contains("PodLifeTime"));

    let harmless =
        policy("check -", &format!("{OLD_VALUES}        includingInitContainers: true\n"));
    assert!(harmless.stderr.starts_with("warning: standard input:10: "), "{}", harmless.stderr);
    assert_eq!(harmless.code, Some(0));

    let narrowing =
        policy("check - -o json", &format!("{OLD_VALUES}  namespaces: {{exclude: [infra]}}\n"));
    let report: Value = serde_json::from_str(&narrowing.stdout).unwrap();
    let diagnostic = json!({
        "severity": "error",
        "file": "standard input",
        "line": 10,
        "key": "namespaces",
        "message": "misplaced; it belongs directly under strategies.NAME.params",
    });
    assert_eq!(
        (narrowing.code, report),
        (Some(1), json!({"valid": false, "diagnostics": [diagnostic]}))
    );

    let missing = policy("check no-such-file.yaml", "");
    assert!(missing.stderr.starts_with("error: no-such-file.yaml: "), "{}", missing.stderr);
    assert_eq!(missing.code, Some(1));
}

#[test]
fn convert_prints_a_plain_v1alpha2_file_or_nothing() {
    let converted = policy("convert -", OLD_VALUES).success();
    let expected = "\
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
- name: strategy-PodLifeTime-profile
  pluginConfig:
  - name: DefaultEvictor
  - name: PodLifeTime
    args:
      maxPodLifeTimeSeconds: 600
      states:
      - Pending
  plugins:
    deschedule:
      enabled:
      - PodLifeTime
";
    assert_eq!(converted, expected);
    assert_eq!(policy("convert -", &converted).success(), converted);

    let refused = policy("convert -", &OLD_VALUES.replace("Pending", "Stuck"));
    assert_eq!((refused.code, refused.stdout.as_str()), (Some(1), ""));
}
