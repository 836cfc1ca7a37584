//! Changing a pod's metadata. A conflict means that the pod has changed or gone.

use evictwise_client::{ApiServer, Error, Written};
use evictwise_model::{Kind, Meta};
use serde_json::{Value, json};

/// Applies only to the version of the pod that was read.
pub async fn to_version_read(
    server: &ApiServer,
    pod: &Meta,
    mut change: Value,
) -> Result<Written, Error> {
    change["resourceVersion"] = json!(pod.resource_version);
    ignoring_resource_version(server, pod, change).await
}

/// Spares a later pod of the same name.
pub async fn ignoring_resource_version(
    server: &ApiServer,
    pod: &Meta,
    mut change: Value,
) -> Result<Written, Error> {
    change["uid"] = json!(pod.uid);
    server.patch(Kind::Pod, pod, json!({"metadata": change})).await
}
