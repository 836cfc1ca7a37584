//! Questions that cost less than a prediction, answered by the same filters.

use std::{collections::BTreeMap, sync::Arc};

use evictwise_model::{Cluster, NodeRef, Pod, SpreadConstraint, Topology, Unsatisfiable};

use crate::{
    Check, Checks, Doubt, Profile, Rejection, SchedulerConfig, attempt::Attempt, claims::mounts,
    filter::Filters, predictor::STOCK_PROFILE, spread::Spread, view::View,
};

/// Checks whose answer for one node depends on the pods of others.
const FAR_REACHING: [Check; 4] =
    [Check::PodAffinity, Check::PodAntiAffinity, Check::Spread, Check::Volumes];

/// Whether any of the nodes could take the pod, going by that node alone. If none could, no
/// prediction will put it there short of preemption, and the error counts the nodes by reason.
pub fn screen<'n>(
    cluster: &Cluster,
    config: &SchedulerConfig,
    checks: &Checks,
    pod: &Pod,
    nodes: impl IntoIterator<Item = NodeRef<'n>>,
) -> Result<(), BTreeMap<Rejection, usize>> {
    let mut checks = checks.clone();
    checks.off.extend(FAR_REACHING);
    let profile: &Profile = config.profile(&pod.spec.scheduler_name).unwrap_or(&STOCK_PROFILE);
    let view = View::new(cluster);
    let filters = Filters::prepare(Attempt { view: &view, pod, profile, checks: &checks });
    let mut reasons = BTreeMap::new();
    for node in nodes {
        match filters.reject(node) {
            Some(rejection) => *reasons.entry(rejection).or_default() += 1,
            None => return Ok(()),
        }
    }
    Err(reasons)
}

/// Why it cannot be told which nodes reach the pod's volumes, whatever else is in doubt.
pub fn volume_doubt(cluster: &Cluster, pod: &Pod) -> Option<Doubt> {
    mounts(cluster, pod).find_map(|mount| mount.doubt(cluster))
}

/// The pods that one spread constraint counts.
#[derive(Clone, Debug)]
pub struct SpreadCount {
    pub constraint: SpreadConstraint,
    pub topology: Arc<Topology>,
    /// By domain; `None` for one that does not take part.
    pub counts: Vec<Option<i64>>,
}

/// The pod's own constraints of one kind, counted as the scheduler does.
pub fn spread_counts(cluster: &Cluster, pod: &Pod, kind: Unsatisfiable) -> Vec<SpreadCount> {
    let (view, checks) = (View::new(cluster), Checks::default());
    let attempt = Attempt { view: &view, pod, profile: &STOCK_PROFILE, checks: &checks };
    let own = (!pod.spec.spread.is_empty()).then(|| Spread::of(attempt, kind)).flatten();
    let Some(spread) = own else { return Vec::new() };
    let counted = spread.constraints.iter().map(|(constraint, topology)| SpreadCount {
        counts: spread.eligible_counts(constraint, topology),
        constraint: constraint.clone(),
        topology: Arc::clone(topology),
    });
    counted.collect()
}
