//! What a release leaves in the cluster.

use evictwise_testbed::*;

/// Every object of any kind that is in the release's namespace or bears its name.
pub fn traces(bed: &Testbed) -> Vec<String> {
    let kinds = bed.kubectl("api-resources --verbs=list,delete --output=name").success();
    let kinds = Vec::from_iter(kinds.lines().filter(|kind| !kind.starts_with("events")));
    let all =
        bed.kubectl(&format!("get {} --all-namespaces --output=json", kinds.join(","))).success();
    let all: Value = serde_json::from_str(&all).unwrap();
    let is_ours =
        |object: &&Value| object.namespace() == "evictwise" || object.name().contains("evictwise");
    let describe =
        |object: &Value| format!("{} {}", object["kind"].as_str().unwrap(), object.name());
    all["items"].as_array().unwrap().iter().filter(is_ours).map(describe).collect()
}

/// Waits until the namespace is all that is left, with what Kubernetes puts in every namespace.
pub fn wait_no_traces(bed: &Testbed) {
    let mut left = Vec::new();
    wait_until("only the namespace to be left", || {
        let mut now = traces(bed);
        now.retain(|trace| trace != "ConfigMap kube-root-ca.crt");
        if now != left {
            println!("left: {now:?}");
            left = now;
        }
        left == ["Namespace evictwise", "ServiceAccount default"]
    });
}
