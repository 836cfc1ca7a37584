//! The alert rules and the dashboard.

use std::path::Path;

use evictwise_testbed::*;

use super::release::{CHART, DEPLOY};

/// Every `expr` in a file of the chart.
fn queries(file: &str) -> Vec<String> {
    fn collect(value: &Value) -> Vec<String> {
        match value {
            Value::Array(items) => items.iter().flat_map(collect).collect(),
            Value::Object(fields) => match value["expr"].as_str() {
                Some(query) => vec![query.to_owned()],
                None => fields.values().flat_map(collect).collect(),
            },
            _ => Vec::new(),
        }
    }
    let found =
        collect(&evictwise_config::load(&Path::new(CHART).join("files").join(file)).unwrap());
    assert!(!found.is_empty(), "no query in {file}");
    found
}

/// Checks each metric that the alerts and the dashboard name, and each label value that they pick,
/// against the text that the programs serve.
pub(super) fn assert_queries_find_their_series(scraped: &str) {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut missing = Vec::new();
    for query in [queries("alerts.yaml"), queries("dashboard.json")].concat() {
        let words = query.split(|c| !is_name(c));
        let names = Vec::from_iter(
            words.filter(|word| word.starts_with("evictwise_") || word.starts_with("descheduler_")),
        );
        assert!(!names.is_empty(), "no metric in {query}");
        for name in names {
            let after_name = query.split(name).skip(1);
            let matchers =
                after_name.filter_map(|rest| Some(rest.strip_prefix('{')?.split_once('}')?.0));
            let labels =
                matchers.flat_map(|list| list.split(',')).map(|label| label.replace("!=", "="));
            for label in labels.chain([String::new()]) {
                let is_series = |line: &str| {
                    line.split(['{', ' ']).next() == Some(name) && line.contains(&label)
                };
                if !scraped.lines().any(is_series) {
                    missing.push(format!("{name} {label}"));
                }
            }
        }
    }
    assert!(missing.is_empty(), "not served: {missing:#?}");
}

fn promtool(args: &[&str]) {
    run(Tool::Promtool.command().args(args)).success();
}

#[test]
fn promtool_accepts_the_alert_rules_and_passes_their_tests() {
    promtool(&["check", "rules", &format!("{CHART}/files/alerts.yaml")]);
    promtool(&["test", "rules", &format!("{DEPLOY}/alerts.test.yaml")]);
}

#[test]
fn promtool_accepts_the_dashboards_queries() {
    let rule = |(index, query): (usize, String)| json!({"record": format!("query_{index}"), "expr": query.replace("$__rate_interval", "5m")});
    let rules = Vec::from_iter(queries("dashboard.json").into_iter().enumerate().map(rule));
    let file = scratch_dir().join("rules.yaml");
    std::fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string())
        .unwrap();
    promtool(&["check", "rules", file.to_str().unwrap()]);
}
