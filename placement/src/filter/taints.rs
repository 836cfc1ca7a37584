//! NodeUnschedulable and TaintToleration.

use evictwise_model::Taint;

use super::{Filter, filter};
use crate::{Rejection, attempt::Attempt};

pub(super) fn cordon(attempt: Attempt<'_>) -> Option<Filter<'_>> {
    if attempt.pod.spec.tolerates(&Taint::UNSCHEDULABLE) {
        return None;
    }
    filter(|node| node.unschedulable.then_some(Rejection::Cordoned))
}

pub(super) fn prepare(attempt: Attempt<'_>) -> Option<Filter<'_>> {
    filter(move |node| attempt.pod.spec.barring_taint(&node).cloned().map(Rejection::Taint))
}
