//! NodePorts.

use super::{Filter, filter};
use crate::{Rejection, attempt::Attempt};

pub(super) fn prepare(attempt: Attempt<'_>) -> Option<Filter<'_>> {
    let wanted = &attempt.pod.spec.host_ports;
    if wanted.is_empty() {
        return None;
    }
    filter(move |node| {
        let taken = wanted
            .iter()
            .find(|port| node.load.host_ports.iter().any(|used| used.clashes_with(port)));
        taken.cloned().map(Rejection::HostPort)
    })
}
