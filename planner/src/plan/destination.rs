//! A prediction as reports give it.

use std::fmt;

use evictwise_model::{Cluster, Name};
use evictwise_placement::Prediction;
use serde::Serialize;

/// A tie can hold thousands of nodes, for each of thousands of pods.
const LISTED_NODES: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Destination {
    /// `Node`, `Tie`, `Sampled`, `Preempts`, `Nowhere` or `NotReplaced`.
    pub r#type: &'static str,
    /// The first of the best nodes, by name.
    pub nodes: Vec<Name>,
    pub node_count: usize,
    pub summary: String,
    /// Why this is only an estimate.
    pub doubt: Option<String>,
}

impl Destination {
    pub fn new(cluster: &Cluster, prediction: &Prediction) -> Self {
        let estimate = prediction.estimate();
        let names = estimate.node_names(cluster);
        Destination {
            r#type: estimate.into(),
            node_count: names.len(),
            nodes: names.into_iter().take(LISTED_NODES).cloned().collect(),
            summary: estimate.describe(cluster),
            doubt: prediction.landing().err().map(ToString::to_string),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.doubt {
            Some(doubt) => write!(f, "probably {} ({doubt})", self.summary),
            None => self.summary.fmt(f),
        }
    }
}
