//! Pods that their Deployment cannot spare, and that a guard would move by a surge.

use evictwise_model::Kind;
use evictwise_rules::surge::{Slot, Slots, SurgeContext};
use evictwise_rules::{Case, Cause, Mode, Refusal};

use super::{Input, Why};

/// The refusal that a surge would lift: the Deployment is whole, and one pod short of its floor.
pub(super) fn need(case: &Case, input: &Input) -> Option<Cause> {
    let deployment = case.owner.filter(|owner| owner.kind == Kind::Deployment)?;
    let (settings, size) = (&case.settings, deployment.replicas);
    let floor = settings.min_ready_percent.of(size).max(settings.min_replicas.saturating_sub(1));
    let is_possible = input.may_surge && settings.mode == Mode::Enforce && case.pod.is_ready();
    (is_possible && floor == size).then(|| case.min_replicas(&[]))?.filter(Cause::is_for_size)
}

/// `slots` are those of this cycle's surges. The guard knows of others, and has the last word.
pub(super) fn admit(case: &Case, cause: Cause, input: &Input, slots: &Slots) -> Result<Slot, Why> {
    let around =
        SurgeContext { slots, ..SurgeContext::new(input.now, input.scheduler, input.memory) };
    case.surge(&cause, &around).map(|start| start.slot).map_err(|obstacle| {
        Why::Rule(Box::new(Refusal { obstacle: Some(obstacle), ..case.refusal(cause, None) }))
    })
}
