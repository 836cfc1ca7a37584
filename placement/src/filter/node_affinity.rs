//! NodeAffinity: the node selector, required affinity, and what the profile adds.

use super::{Filter, filter};
use crate::{Rejection, attempt::Attempt};

pub(super) fn prepare(attempt: Attempt<'_>) -> Option<Filter<'_>> {
    filter(move |node| {
        let allowed =
            attempt.profile.added_affinity.allows(&node) && attempt.pod.spec.selects(&node);
        (!allowed).then_some(Rejection::NodeAffinity)
    })
}
