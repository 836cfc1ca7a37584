//! What `kubectl drain` would do.

mod fate;
mod kubectl;
mod report;
mod text;
mod unreachable;

use evictwise_model::{Cluster, NodeId};
use evictwise_simulation::{Setup, Simulation};

pub use self::report::{DrainCheck, DrainResult, Fate, NodeDrain, PodDrain};

/// How many nodes with room a pod is scored on when only the result of a drain is asked for. It is
/// the least that kube-scheduler itself looks at.
const ENOUGH_NODES: usize = 100;

/// As `kubectl drain A B`: cordons all the nodes, then drains one after another. Calls `done` after
/// each.
pub fn together(
    cluster: &mut Cluster,
    setup: &Setup,
    nodes: &[NodeId],
    done: impl FnMut(),
) -> DrainCheck {
    DrainCheck::new(
        setup,
        false,
        kubectl::drain(Simulation::new(cluster.what_if(), setup), nodes, done),
    )
}

/// Drains each node alone, and calls `done` after each.
pub fn each(
    cluster: &mut Cluster,
    setup: &Setup,
    nodes: &[NodeId],
    mut done: impl FnMut(),
) -> DrainCheck {
    let mut setup = setup.clone();
    setup.scheduler.profiles.iter_mut().for_each(|profile| profile.stops_at = Some(ENOUGH_NODES));
    let mut drains = Vec::new();
    for node in nodes {
        for mut alone in
            kubectl::drain(Simulation::new(cluster.what_if(), &setup), &[*node], &mut done)
        {
            alone.pods.retain(|pod| pod.fate.result() != DrainResult::Clean);
            alone.pods.shrink_to_fit();
            drains.push(alone);
        }
    }
    DrainCheck::new(&setup, true, drains)
}
