//! The scores that the real scheduler logs with `--vmodule=schedule_one=10`.

use std::collections::{BTreeMap, BTreeSet};

/// Weighted scores by node, then by plugin. Zeros are left out, as a plugin may or may not log them.
pub type Scores = BTreeMap<String, BTreeMap<String, i64>>;

/// The scores of the last attempt to schedule a pod. Empty if at most one node fitted.
pub fn last_scores(log: &str, pod: &str) -> Scores {
    let about_pod = format!(" pod=\"{pod}\"");
    let mut scores = Scores::new();
    for line in log.lines().filter(|line| line.contains(&about_pod)) {
        if line.contains("\"Attempting to schedule pod\"") {
            scores.clear();
        } else if line.contains("\"Plugin scored node for pod\"") {
            let of_node = scores.entry(field(line, "node").to_owned()).or_default();
            let score = field(line, "score").parse().expect("a score");
            if score != 0 {
                of_node.insert(field(line, "plugin").to_owned(), score);
            }
        }
    }
    scores
}

pub fn top_nodes(scores: &Scores) -> BTreeSet<String> {
    let total = |plugins: &BTreeMap<String, i64>| plugins.values().sum::<i64>();
    let best = scores.values().map(total).max();
    scores
        .iter()
        .filter(|(_, plugins)| Some(total(plugins)) == best)
        .map(|(node, _)| node.clone())
        .collect()
}

fn field<'a>(line: &'a str, key: &str) -> &'a str {
    let value = line.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("no {key} in {line}")).trim_matches('"')
}
