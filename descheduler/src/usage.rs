//! Measured load, as plain data for the planner.

use std::collections::HashMap;

use evictwise_model::{Name, Resources};

/// What a cycle knows of the load. A source that could not be read is absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub metrics_server: Option<Measured>,
    /// For each query, each node's sample from 0 to 1.
    pub prometheus: HashMap<String, HashMap<Name, f64>>,
}

/// CPU and memory in use, in the units of requests.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    pub nodes: HashMap<Name, Resources>,
    /// By namespace and name.
    pub pods: HashMap<(Name, Name), Resources>,
}
