//! Instant queries against Prometheus.

use std::{collections::HashMap, error::Error, iter, time::Duration};

use evictwise_client::{ApiServer, Request, Resource, Verb};
use evictwise_model::Name;
use evictwise_planner::policy::{PrometheusProvider, SecretReference};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, Config};
use serde::Deserialize;
use tokio::time::timeout;

use super::UsageError;

const TOKEN_KEY: &str = "prometheusAuthToken";
const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_REPLY_MIB: usize = 32;

#[derive(Deserialize)]
struct Reply {
    data: Option<Data>,
    error: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    result_type: String,
    result: Box<serde_json::value::RawValue>,
}

#[derive(Deserialize)]
struct Sample {
    metric: SampleLabels,
    value: (f64, String),
}

#[derive(Deserialize)]
struct SampleLabels {
    instance: Option<Name>,
}

pub(super) async fn node_samples(
    server: &ApiServer,
    provider: &PrometheusProvider,
    query: &str,
) -> Result<HashMap<Name, f64>, UsageError> {
    let client = connect(server, provider).await?;
    let late = |_| UsageError::other(format!("no answer within {} s", TIMEOUT.as_secs()));
    timeout(TIMEOUT, ask(&client, query)).await.map_err(late)?
}

async fn ask(client: &Client, query: &str) -> Result<HashMap<Name, f64>, UsageError> {
    let parameters =
        form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish();
    let request = http::Request::get(format!("/api/v1/query?{parameters}")).body(Vec::new().into());
    let response = client.send(request.map_err(UsageError::other)?).await.map_err(root_cause)?;
    let status = response.status();
    let body = Limited::new(response.into_body(), LARGEST_REPLY_MIB << 20).collect().await;
    let body = body.map_err(|error| {
        UsageError::other(format!("reading at most {LARGEST_REPLY_MIB} MiB: {error}"))
    })?;
    match serde_json::from_slice(&body.to_bytes()) {
        Ok(Reply { error: Some(message), .. }) => Err(UsageError::Other(message)),
        Ok(Reply { data: Some(data), .. }) => by_node(&data).map_err(UsageError::Other),
        _ => Err(UsageError::other(format!(
            "the answer ({status}) is not a query result; check the URL and the token"
        ))),
    }
}

/// A client for each query, so that a changed Secret or policy takes effect in the next cycle.
async fn connect(server: &ApiServer, provider: &PrometheusProvider) -> Result<Client, UsageError> {
    let mut config = Config::new(provider.url.parse().map_err(UsageError::other)?);
    config.default_retry = false;
    if let Ok(pod) = Config::incluster() {
        if std::env::var_os("SSL_CERT_FILE").is_none() {
            config.root_cert = pod.root_cert;
        }
        // This token can evict pods, so it is never sent in the clear.
        if config.cluster_url.scheme_str() == Some("https") && provider.auth_token.is_none() {
            config.auth_info = pod.auth_info;
        }
    }
    if let Some(auth) = &provider.auth_token {
        config.auth_info.token = Some(token(server, &auth.secret_reference).await?.into());
    }
    Client::try_from(config).map_err(root_cause)
}

fn root_cause(error: kube::Error) -> UsageError {
    let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
    UsageError::other(causes.last().unwrap_or(&error))
}

async fn token(
    server: &ApiServer,
    SecretReference { namespace, name }: &SecretReference,
) -> Result<String, UsageError> {
    let request =
        Request::new(Verb::Get, Resource::new("", "v1", "secrets")).within(namespace).named(name);
    let secret: Secret = server.json(&request).await?;
    let bytes = secret.data.unwrap_or_default().remove(TOKEN_KEY).unwrap_or_default().0;
    let token = String::from_utf8_lossy(&bytes).trim().to_owned();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(UsageError::other(format!(
            "Secret {namespace}/{name} has no token under `{TOKEN_KEY}`"
        )));
    }
    Ok(token)
}

fn by_node(data: &Data) -> Result<HashMap<Name, f64>, String> {
    if data.result_type != "vector" {
        return Err(format!(
            "the query gives a {}, not one sample for each node",
            data.result_type
        ));
    }
    let samples: Vec<Sample> =
        serde_json::from_str(data.result.get()).map_err(|error| error.to_string())?;
    let mut nodes = HashMap::new();
    for Sample { metric, value: (_, text) } in samples {
        let node = metric.instance.ok_or("a sample has no `instance` label to name its node")?;
        let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
        let share =
            share.ok_or_else(|| format!("the sample for {node:?} is {text:?}, not from 0 to 1"))?;
        if nodes.insert(node.clone(), share).is_some() {
            return Err(format!(
                "the query gives several samples for {node:?}; aggregate by (instance)"
            ));
        }
    }
    Ok(nodes)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(kind: &str, result: Value) -> Result<HashMap<Name, f64>, String> {
        by_node(
            &serde_json::from_str(&json!({"resultType": kind, "result": result}).to_string())
                .unwrap(),
        )
    }

    #[test]
    fn only_one_share_for_each_node_is_accepted() {
        let sample = |value: &str| json!({"metric": {"instance": "a"}, "value": [1.5, value]});
        assert_eq!(read("vector", json!([sample("0.25")])), Ok([("a".into(), 0.25)].into()));
        for (kind, result, message) in [
            ("vector", json!([sample("25")]), "not from 0 to 1"),
            ("vector", json!([sample("NaN")]), "not from 0 to 1"),
            ("vector", json!([sample("0"), sample("1")]), "several samples"),
            (
                "vector",
                json!([{"metric": {"node": "a"}, "value": [1, "1"]}]),
                "no `instance` label",
            ),
            ("scalar", json!([1, "1"]), "gives a scalar"),
        ] {
            assert!(read(kind, result).unwrap_err().contains(message), "{message}");
        }
    }
}
