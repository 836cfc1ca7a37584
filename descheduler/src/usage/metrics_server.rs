//! The `metrics.k8s.io` API.

use std::collections::{BTreeMap, HashMap};

use evictwise_client::{ApiServer, Request, Resource, Verb};
use evictwise_model::{Name, Quantity, Resources};
use serde::Deserialize;

use super::{List, UsageError};

/// A node's metrics, which have `usage`, or a pod's, which have `containers`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Metrics {
    metadata: Metadata,
    usage: BTreeMap<Name, Quantity>,
    containers: Vec<Metrics>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: Name,
    name: Name,
}

impl Metrics {
    fn total(&self) -> Resources {
        let mut total = Resources::default();
        for (resource, &quantity) in &self.usage {
            total.set(resource, Resources::amount_of(resource, quantity));
        }
        for container in &self.containers {
            total.add(&container.total());
        }
        total
    }
}

pub(super) async fn nodes(server: &ApiServer) -> Result<HashMap<Name, Resources>, UsageError> {
    let items = list(server, "nodes").await?;
    Ok(items.iter().map(|node| (node.metadata.name.clone(), node.total())).collect())
}

pub(super) async fn pods(
    server: &ApiServer,
) -> Result<HashMap<(Name, Name), Resources>, UsageError> {
    let items = list(server, "pods").await?;
    let key = |pod: &Metrics| (pod.metadata.namespace.clone(), pod.metadata.name.clone());
    Ok(items.iter().map(|pod| (key(pod), pod.total())).collect())
}

async fn list(server: &ApiServer, plural: &str) -> Result<Vec<Metrics>, UsageError> {
    let request = Request::new(Verb::List, Resource::new("metrics.k8s.io", "v1beta1", plural));
    Ok(server.json::<List<_>>(&request).await?.items)
}
