//! Measured load, as plain data for the planner.

use std::collections::{BTreeMap, HashMap, HashSet};

use evictwise_model::{Name, Pod, Resources, Uid};

/// What a cycle knows of the load. A source that could not be read is absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub metrics_server: Option<Measured>,
    /// For each query, each node's sample from 0 to 1.
    pub prometheus: HashMap<String, HashMap<Name, f64>>,
    /// The Pending pods for which a node autoscaler is adding a node.
    pub scale_ups: HashSet<Uid>,
}

impl Usage {
    /// The measured loads of nodes that differ from the earlier ones.
    pub(crate) fn nodes_changed_since(&self, earlier: &Self) -> BTreeMap<Name, Resources> {
        let (Some(now), Some(before)) = (&self.metrics_server, &earlier.metrics_server) else {
            return BTreeMap::new();
        };
        let changed = now.nodes.iter().filter(|(name, load)| before.nodes.get(*name) != Some(load));
        changed.map(|(name, load)| (name.clone(), load.clone())).collect()
    }
}

/// CPU and memory in use, in the units of requests.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    pub nodes: HashMap<Name, Resources>,
    /// By namespace and name.
    pub pods: HashMap<(Name, Name), Resources>,
}

impl Measured {
    /// Takes a pod's load off its node, and gives it to its replacement and that one's node.
    pub(crate) fn follow(&mut self, old: &Pod, new: Option<&Pod>) {
        let key = |pod: &Pod| (pod.meta.namespace.clone(), pod.meta.name.clone());
        let Some(load) = self.pods.remove(&key(old)) else { return };
        if let Some(node) = old.node_name.as_ref().and_then(|name| self.nodes.get_mut(name)) {
            node.subtract(&load);
        }
        let Some(new) = new else { return };
        if let Some(node) = new.node_name.as_ref().and_then(|name| self.nodes.get_mut(name)) {
            node.add(&load);
        }
        self.pods.insert(key(new), load);
    }
}
