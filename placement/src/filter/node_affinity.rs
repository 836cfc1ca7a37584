//! NodeAffinity: the node selector, required affinity, and what the profile adds.

use super::{Filter, filter};
use crate::{Rejection, context::SchedulingContext};

pub(super) fn prepare(context: SchedulingContext<'_>) -> Option<Filter<'_>> {
    let (spec, added) = (&context.pod.spec, &context.profile.added_affinity);
    if spec.node_selector.is_empty()
        && spec.node_affinity.required.is_none()
        && added.required.is_none()
    {
        return None;
    }
    filter(move |node| {
        let allowed = added.allows(&node) && spec.selects(&node);
        (!allowed).then_some(Rejection::NodeAffinity)
    })
}
