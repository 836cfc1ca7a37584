//! `POST /mutate`. Whatever it is sent, it allows the pod at once: it waits for nothing, not even the model.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use evictwise_model::well_known::STEERING_GATE;
use evictwise_model::{Owner, Timestamp};
use evictwise_rules::steering::{Intents, NewPod};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

use crate::context::Context;
use crate::reply::{self, Reply};

#[derive(Default, Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    operation: String,
    resource: Resource,
    sub_resource: String,
    namespace: String,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource {
    group: String,
    resource: String,
}

#[derive(Deserialize)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    scheduling_gates: Vec<IgnoredAny>,
}

impl Request<'_> {
    /// The API server rejects a gate on a pod that has a node. One that has another gate waits for
    /// who knows how long, and must not hold a nomination meanwhile.
    fn needs_gate(&self, intents: &Intents, guard_namespace: &str, now: Timestamp) -> bool {
        let Self { operation, resource, sub_resource, namespace, .. } = self;
        let creates_pod = operation == "CREATE"
            && (resource.group.as_str(), resource.resource.as_str()) == ("", "pods")
            && sub_resource.is_empty();
        if !creates_pod
            || namespace == guard_namespace
            || !intents.open(now).any(|intent| intent.namespace == namespace)
        {
            return false;
        }
        let Some(Ok(Pod { metadata, spec })) = self.object.map(|it| serde_json::from_str(it.get()))
        else {
            return false;
        };
        let is_awaited = |owner: &Owner| {
            let new = NewPod { namespace, name: &metadata.name, controller: &owner.uid };
            owner.controller && intents.await_pod(new, now)
        };
        spec.node_name.is_empty()
            && spec.scheduling_gates.is_empty()
            && metadata.owner_references.iter().any(is_awaited)
    }
}

pub async fn mutate(
    State(context): State<Arc<Context>>,
    body: Result<Bytes, BytesRejection>,
) -> Json<Reply> {
    let (started, body) = (Instant::now(), body.unwrap_or_default());
    let Review { request } = serde_json::from_slice(&body).unwrap_or_else(|_| {
        context.reporter.metrics.count_bad_review("malformed");
        Review::default()
    });
    let intents = &context.intents;
    let mut response = reply::allow(request.uid.clone());
    // A replica that does not see the pod could not let it go again.
    if request.needs_gate(&intents.last_seen(), &intents.namespace, Timestamp::now())
        && context.check_freshness().is_ok()
    {
        let gate = json!([{"op": "add", "path": "/spec/schedulingGates", "value": [{"name": STEERING_GATE}]}]);
        let gated = json_patch::Patch::deserialize(gate).ok();
        response =
            gated.and_then(|patch| response.clone().with_patch(patch).ok()).unwrap_or(response);
    }
    context.reporter.metrics.mutate_duration.observe(started.elapsed().as_secs_f64());
    Json(response.into_review())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn only_a_pod_that_an_intent_waits_for_and_that_nothing_else_places_is_gated() {
        let intent = |namespace: &str| {
            json!({"namespace": namespace, "pod": "web-0", "uid": "old", "controller": "set",
                "keepsName": false, "node": "b", "expires": "2025-01-01T00:02:00Z"})
        };
        let intents =
            Intents::deserialize(json!({"intents": [intent("shop"), intent("guard")]})).unwrap();
        let is_gated = |change: Value| {
            let mut request = json!({
                "operation": "CREATE", "resource": {"resource": "pods"}, "namespace": "shop",
                "object": {"metadata": {"ownerReferences": [{"uid": "set", "controller": true}]}, "spec": {}},
            });
            json_patch::merge(&mut request, &change);
            let (text, now) = (request.to_string(), "2025-01-01T00:00:00Z".parse().unwrap());
            serde_json::from_str::<Request>(&text).unwrap().needs_gate(&intents, "guard", now)
        };
        assert!(is_gated(json!({})));
        for change in [
            json!({"namespace": "guard"}),
            json!({"namespace": "other"}),
            json!({"operation": "UPDATE"}),
            json!({"subResource": "binding"}),
            json!({"object": {"spec": {"nodeName": "a"}}}),
            json!({"object": {"spec": {"schedulingGates": [{"name": "quota"}]}}}),
            json!({"object": {"metadata": {"ownerReferences": [{"uid": "other", "controller": true}]}}}),
            json!({"object": {"metadata": 5}}),
            json!({"object": null}),
        ] {
            assert!(!is_gated(change.clone()), "{change}");
        }
    }
}
