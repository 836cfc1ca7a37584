//! Reads the load that a policy's strategies measure by.

mod metrics_server;
mod prometheus;
mod scale_ups;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use evictwise_client::ApiServer;
use evictwise_model::{Name, Resources};
use evictwise_planner::policy::{Policy, UsageSource};
use evictwise_planner::usage::{Measured, Usage};
use tracing::{debug, warn};

use super::error::with_missing_rule;

/// How often node metrics are sampled between cycles.
pub(super) const SAMPLE_PERIOD: Duration = Duration::from_secs(5);
/// How long a node's samples may still show a pod that has moved: it has to stop, and then be missed by a scrape.
const SAMPLES_LAG: Duration = Duration::from_mins(2);

#[derive(Debug, thiserror::Error)]
enum UsageError {
    #[error("{}", with_missing_rule(.0))]
    Cluster(#[from] evictwise_client::Error),
    #[error("{0}")]
    Other(String),
}

#[derive(serde::Deserialize)]
struct List<T> {
    items: Vec<T>,
}

impl UsageError {
    fn other(message: impl ToString) -> Self {
        Self::Other(message.to_string())
    }
}

/// The load that the policy's strategies ask for, as a single run would measure it.
pub async fn read_usage(server: ApiServer, policy: &Policy) -> Usage {
    UsageReader::new(server).read(policy).await
}

pub(super) struct UsageReader {
    server: ApiServer,
    smoothed_nodes: HashMap<Name, Resources>,
    /// The loads that recent moves should lead to, each with the time of its move.
    expected: HashMap<Name, (Resources, Instant)>,
}

impl UsageReader {
    pub fn new(server: ApiServer) -> Self {
        Self { server, smoothed_nodes: HashMap::new(), expected: HashMap::new() }
    }

    /// These stand in for samples for a while. The next cycle would otherwise relieve a node again.
    pub fn expect(&mut self, loads: BTreeMap<Name, Resources>) {
        self.expected.extend(loads.into_iter().map(|(node, load)| (node, (load, Instant::now()))));
    }

    /// Takes one sample of the nodes, if the policy uses metrics-server. A failure waits for the
    /// next cycle to be reported.
    pub async fn sample(&mut self, policy: &Policy) {
        if !uses_metrics_server(policy) || self.sample_nodes().await.is_err() {
            self.smoothed_nodes.clear();
        }
    }

    /// Logs and leaves out a source that fails, so that only the strategies that need it are skipped.
    pub async fn read(&mut self, policy: &Policy) -> Usage {
        let mut usage = Usage::default();
        if uses_metrics_server(policy) {
            let measured = self.measure().await;
            let report = |error: &UsageError| warn!(%error, "cannot read metrics.k8s.io; is metrics-server running?");
            usage.metrics_server = measured.inspect_err(report).ok();
        } else if policy.consolidates() {
            match metrics_server::pods(&self.server).await {
                Ok(pods) => usage.metrics_server = Some(Measured { pods, ..Measured::default() }),
                Err(error) => debug!(%error, "Consolidate goes by requests alone"),
            }
        }
        for source in policy.usage_sources() {
            if let (UsageSource::Prometheus { query }, Some(provider)) =
                (source, &policy.prometheus)
            {
                match prometheus::node_samples(&self.server, provider, query).await {
                    Ok(samples) => drop(usage.prometheus.insert(query.clone(), samples)),
                    Err(error) => warn!(query, %error, "cannot read Prometheus"),
                }
            }
        }
        if policy.makes_room() {
            match scale_ups::pods(&self.server).await.map_err(UsageError::from) {
                Ok(pods) => usage.scale_ups = pods,
                Err(error) => warn!(%error, "cannot tell for which pods an autoscaler adds a node"),
            }
        }
        usage
    }

    async fn measure(&mut self) -> Result<Measured, UsageError> {
        self.sample_nodes().await?;
        let pods = metrics_server::pods(&self.server).await?;
        Ok(Measured { nodes: self.smoothed_nodes.clone(), pods })
    }

    async fn sample_nodes(&mut self) -> Result<(), UsageError> {
        let mut nodes = metrics_server::nodes(&self.server).await?;
        self.expected.retain(|_, (_, moved)| moved.elapsed() < SAMPLES_LAG);
        for (name, latest) in &mut nodes {
            if let Some((expected, _)) = self.expected.get(name) {
                latest.clone_from(expected);
            } else if let Some(earlier) = self.smoothed_nodes.get(name) {
                *latest = smooth(earlier, latest);
            }
        }
        self.smoothed_nodes = nodes;
        Ok(())
    }
}

fn uses_metrics_server(policy: &Policy) -> bool {
    policy.usage_sources().any(|source| *source == UsageSource::MetricsServer)
}

/// Moves a tenth of the way to the latest sample, so that a spike evicts nothing.
fn smooth(earlier: &Resources, latest: &Resources) -> Resources {
    let mut smoothed = Resources::default();
    for resource in ["cpu", "memory"] {
        let from = earlier.get(resource);
        let to = latest.get(resource);
        let gap = to.saturating_sub(from);
        // At least one unit, or rounding would keep it short of the sample for ever.
        let step = if gap.abs() < 10 { gap.signum() } else { gap / 10 };
        smoothed.set(resource, from + step);
    }
    smoothed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cpu(millicores: i64) -> Resources {
        let mut resources = Resources::default();
        resources.set("cpu", millicores);
        resources
    }

    #[test]
    fn a_spike_counts_for_a_tenth_and_a_lasting_change_in_full() {
        assert_eq!(smooth(&cpu(1000), &cpu(3000)), cpu(1200));
        let settled = (0..100).fold(cpu(3000), |earlier, _| smooth(&earlier, &cpu(1000)));
        assert_eq!(settled, cpu(1000));
    }
}
