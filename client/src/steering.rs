//! The stored intents of steered moves, and the two changes that steering makes to a pod.

use evictwise_model::well_known::STEERING_GATE;
use evictwise_model::{Kind, Meta};
use evictwise_rules::steering::Intents;
use k8s_openapi::List;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use serde_json::json;

use crate::{ApiServer, Error, Record, Request, Resource, Verb, Written};

/// In the guard's namespace, so that only those who may write there can steer.
pub const INTENTS_LEASE: &str = "evictwise-steering";

impl Record for Intents {
    const KIND: &str = "steering";
    const VERSION: u32 = 1;
}

impl ApiServer {
    /// Applies only to the version that was read, so never to a pod that has been let go since.
    pub async fn nominate(&self, pod: &Meta, node: &str) -> Result<Written, Error> {
        let patch = json!({
            "metadata": {"resourceVersion": pod.resource_version},
            "status": {"nominatedNodeName": node},
        });
        self.patch(Resource::from(Kind::Pod).subresource("status"), pod, patch).await
    }

    /// Leaves other gates, and a later pod of the same name, as they are.
    pub async fn remove_steering_gate(&self, pod: &Meta) -> Result<Written, Error> {
        let patch = json!({
            "metadata": {"uid": pod.uid},
            "spec": {"schedulingGates": [{"$patch": "delete", "name": STEERING_GATE}]},
        });
        self.patch(Kind::Pod, pod, patch).await
    }

    /// Whether a webhook of evictwise is registered for new pods.
    pub async fn has_steering_webhook(&self) -> Result<bool, Error> {
        let resource =
            Resource::new("admissionregistration.k8s.io", "v1", "mutatingwebhookconfigurations");
        let list: List<MutatingWebhookConfiguration> =
            self.json(&Request::new(Verb::List, resource)).await?;
        let mut webhooks = list.items.into_iter().flat_map(|each| each.webhooks).flatten();
        Ok(webhooks.any(|webhook| webhook.name.ends_with("steering.evictwise.io")))
    }
}
