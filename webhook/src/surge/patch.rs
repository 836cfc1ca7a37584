//! The three changes that a surge makes to a pod. Each applies only to the version that was read.

use evictwise_client::{ApiServer, Error, Request, Verb, Written};
use evictwise_model::{Kind, Pod, well_known::TEMPLATE_HASH};
use evictwise_rules::surge::{MARKED, MARKER, STATE, Start, State};
use serde_json::{Value, json};

/// With the Deployment as its controller the pod goes when that does, counts in budgets, and is
/// accepted by `kubectl drain`.
pub async fn release(server: &ApiServer, start: &Start) -> Result<Written, Error> {
    let mut owners = other_owners(server, &start.pod).await?;
    owners.push(json!({
        "apiVersion": Kind::Deployment.api_version(),
        "kind": Kind::Deployment.to_string(),
        "name": start.slot.deployment,
        "uid": start.slot.deployment_uid,
        "controller": true,
    }));
    let change = json!({
        "labels": {TEMPLATE_HASH: null, MARKER: MARKED},
        "annotations": {STATE: start.state.to_text()},
        "ownerReferences": owners,
    });
    apply(server, &start.pod, change).await
}

/// Leaves it to the ReplicaSet to adopt the pod: a saved reference could name one that is gone.
/// The marker stays, so that a pod which nobody adopts is still found.
pub async fn hand_back(
    server: &ApiServer,
    pod: &Pod,
    template_hash: &str,
    state: &State,
) -> Result<Written, Error> {
    let change = json!({
        "labels": {TEMPLATE_HASH: template_hash},
        "annotations": {STATE: state.to_text()},
        "ownerReferences": other_owners(server, pod).await?,
    });
    apply(server, pod, change).await
}

pub async fn tidy(server: &ApiServer, pod: &Pod, state: &State) -> Result<Written, Error> {
    let change = json!({"labels": {MARKER: null}, "annotations": {STATE: state.to_text()}});
    apply(server, pod, change).await
}

/// The references besides the controller's, with the fields that the model leaves out.
async fn other_owners(server: &ApiServer, pod: &Pod) -> Result<Vec<Value>, Error> {
    if pod.meta.owners.iter().all(|owner| owner.controller) {
        return Ok(Vec::new());
    }
    let whole = match server.json(&request(Verb::Get, pod)).await {
        // The patch will find that out for itself.
        Err(error) if error.is_not_found() => Value::Null,
        whole => whole?,
    };
    let owners = whole["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    Ok(owners.filter(|owner| owner["controller"] != true).cloned().collect())
}

async fn apply(server: &ApiServer, pod: &Pod, mut metadata: Value) -> Result<Written, Error> {
    metadata["resourceVersion"] = json!(pod.meta.resource_version);
    let request = request(Verb::Patch, pod).query("fieldManager", "evictwise");
    match server.send(&request.body(json!({"metadata": metadata}))).await {
        Ok(_) => Ok(Written::Done),
        Err(error) if error.is_conflict() || error.is_not_found() => Ok(Written::Conflict),
        Err(error) => Err(error),
    }
}

fn request(verb: Verb, pod: &Pod) -> Request {
    Request::new(verb, Kind::Pod).within(&pod.meta.namespace).named(&pod.meta.name)
}
